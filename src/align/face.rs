//! Where a face lies in a picture, and its fit to the frame.

use serde::{Deserialize, Serialize};

use super::warp::{Point, Similarity, warp};
use crate::error::{Error, Result, ensure};
use crate::picture::{Level, Shape, Stack, check_input, check_range, without_matte};

/// The width and height of the usual frame.
pub const FRAME: [usize; 2] = [96, 120];

/// Where the eyes and the centre of the mouth lie in it.
const ANCHORS: [Point; 3] = [[28.0, 44.0], [68.0, 44.0], [48.0, 87.0]];

/// A face's landmarks, as x and y in the upright picture. A pixel's centre has whole coordinates.
///
/// ```
/// use couplet::{FRAME, Face, Shape, Stack};
///
/// let photo = Stack::new(Shape::grey(300, 400), vec![128_u8; 300 * 400])?;
/// let face = Face { eyes: [[110.0, 180.0], [190.0, 175.0]], nose: None, mouth: None };
/// assert_eq!(face.align(&photo, FRAME)?.shape(), Shape::grey(96, 120));
/// # Ok::<(), couplet::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Face {
    /// The one on the picture's left comes first, if the face is upright.
    pub eyes: [[f64; 2]; 2],
    /// Its tip. The fit does not use it.
    pub nose: Option<[f64; 2]>,
    /// Its corners, in either order. Without them the eyes alone are fitted.
    pub mouth: Option<[[f64; 2]; 2]>,
}

impl Face {
    /// This face in each picture, fitted by rotation, scale and shift to a frame of this size. Past
    /// its edges a picture goes on as its edge pixels.
    pub fn align<T: Level>(&self, pictures: &Stack<T>, size: [usize; 2]) -> Result<Stack<T>> {
        check_range(pictures.levels())?;
        let shape = pictures.shape();
        let each = pictures.pictures().map(|picture| self.cut(shape, picture, size));
        Stack::new(
            Shape { width: size[0], height: size[1], ..shape },
            each.collect::<Result<Vec<_>>>()?.concat(),
        )
    }

    pub(crate) fn cut<T: Level>(
        &self,
        shape: Shape,
        picture: &[T],
        size: [usize; 2],
    ) -> Result<Vec<T>> {
        check_input(Shape::grey(size[0], size[1]))?;
        let values = warp(shape, &without_matte(shape, picture), self.fit(shape, size)?, size);
        Ok(values.into_iter().map(|value| T::nearest(value * T::WHITE)).collect())
    }

    fn points(&self) -> impl Iterator<Item = Point> {
        self.eyes.into_iter().chain(self.nose).chain(self.mouth.into_iter().flatten())
    }

    /// Checks what needs no picture. Eyes that are named from the subject's side are put in order,
    /// where the mouth shows it.
    pub(crate) fn ordered(mut self) -> Result<Self> {
        ensure!(
            self.points().flatten().all(|value| value.abs() < 1e7),
            "a landmark is not a number, or is far too large"
        );
        let [left, right] = self.eyes;
        let across = [right[0] - left[0], right[1] - left[1]];
        let squared = across[0].powi(2) + across[1].powi(2);
        ensure!(
            squared >= 1.0,
            "the eyes coincide, or are under a pixel apart: landmarks are in pixels"
        );
        let Some(mouth) = self.mouth.map(middle) else {
            let error = || {
                Error::input("the left eye lies to the right of the right eye, so they are swapped or the face is upside down")
                    .with_help("left means the picture's left; with the mouth's corners, either order is understood")
            };
            return (across[0] > 0.0).then_some(self).ok_or_else(error);
        };
        // How far the mouth lies below the line through the eyes, in their distances.
        let below = (across[0] * (mouth[1] - left[1]) - across[1] * (mouth[0] - left[0])) / squared;
        ensure!(below.abs() > 0.1, "the mouth lies in line with the eyes");
        ensure!(
            (mouth[0] - left[0]).powi(2) + (mouth[1] - left[1]).powi(2) < 400.0 * squared,
            "the mouth lies over 20 times as far from the eyes as they from each other"
        );
        if below < 0.0 {
            self.eyes.reverse();
            self.mouth.iter_mut().for_each(|corners| corners.reverse());
        }
        Ok(self)
    }

    /// The map from a frame of this size to the picture. In another size than the usual one, that
    /// one is scaled to fit and centred.
    pub(super) fn fit(&self, picture: Shape, size: [usize; 2]) -> Result<Similarity> {
        let face = self.ordered()?;
        let given: Vec<_> = face.eyes.into_iter().chain(face.mouth.map(middle)).collect();
        let is_within = |point: Point, margin: f64| {
            (0..2).all(|axis| {
                (-0.5 - margin..=picture.size()[axis] as f64 - 0.5 + margin).contains(&point[axis])
            })
        };
        let reach = picture.width.min(picture.height) as f64;
        if !face.eyes.iter().any(|&eye| is_within(eye, 0.0))
            || !face.points().all(|point| is_within(point, reach))
        {
            let [x, y] = middle(face.eyes);
            let cause = format!(
                "the face at ({x:.0}, {y:.0}) lies outside the picture, which is {picture}"
            );
            return Err(Error::input(cause).with_help(
                "landmarks are in pixels of the upright picture, at the size that it has",
            ));
        }
        let zoom = (size[0] as f64 / FRAME[0] as f64).min(size[1] as f64 / FRAME[1] as f64);
        let anchors = ANCHORS.map(|anchor| {
            [0, 1].map(|axis| {
                (anchor[axis] - (FRAME[axis] - 1) as f64 / 2.0) * zoom
                    + (size[axis] - 1) as f64 / 2.0
            })
        });
        Ok(Similarity::fit(&given, &anchors[..given.len()]).inverse())
    }
}

fn middle([a, b]: [Point; 2]) -> Point {
    [a[0].midpoint(b[0]), a[1].midpoint(b[1])]
}
