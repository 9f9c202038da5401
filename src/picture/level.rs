//! The number types that a pixel's channel can have.

use std::fmt::Debug;

use crate::error::{Result, ensure};

/// One channel of one pixel: `u8`, `u16`, or `f32` from 0 to 1.
pub trait Level: bytemuck::Pod + Debug + PartialEq + Send + Sync + sealed::Sealed {
    /// The value of white.
    const WHITE: f32;

    /// The value, from 0 to [`Self::WHITE`].
    fn value(self) -> f32;

    /// The level nearest to a value.
    fn nearest(value: f32) -> Self;
}

/// Refuses floats that are no levels.
pub(crate) fn check_range<T: Level>(levels: &[T]) -> Result<()> {
    let in_range =
        || levels.iter().fold(true, |all, level| all & (0.0..=T::WHITE).contains(&level.value()));
    ensure!(
        T::WHITE > 1.0 || in_range(),
        "float levels run from 0 to 1, but some are outside that or not numbers"
    );
    Ok(())
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for u8 {}
    impl Sealed for u16 {}
    impl Sealed for f32 {}
}

/// Clamps with two comparisons that become one vector instruction each. NaN gives zero.
#[inline(always)]
fn clamp(value: f32, white: f32) -> f32 {
    let value = if value > 0.0 { value } else { 0.0 };
    if value < white { value } else { white }
}

/// Adding this leaves the nearest whole number in a float's low bits. Unlike a cast, that
/// vectorises.
pub(crate) const ROUNDER: f32 = (3 << 22) as f32;

macro_rules! whole_level {
    ($($type:ty),*) => {$(
        impl Level for $type {
            const WHITE: f32 = <$type>::MAX as f32;

            #[inline(always)]
            fn value(self) -> f32 {
                f32::from(self)
            }

            #[inline(always)]
            fn nearest(value: f32) -> Self {
                (clamp(value, Self::WHITE) + ROUNDER).to_bits() as Self
            }
        }
    )*};
}
whole_level!(u8, u16);

impl Level for f32 {
    const WHITE: f32 = 1.0;

    #[inline(always)]
    fn value(self) -> f32 {
        self
    }

    #[inline(always)]
    fn nearest(value: f32) -> Self {
        clamp(value, Self::WHITE)
    }
}
