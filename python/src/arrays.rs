//! Batches of N x H x W x C levels in C order, which is all that Python passes.

use couplet::Shape;
use numpy::{PyReadonlyArray4, PyUntypedArrayMethods};
use pyo3::prelude::*;

#[derive(FromPyObject)]
pub enum Batch<'py> {
    U8(PyReadonlyArray4<'py, u8>),
    U16(PyReadonlyArray4<'py, u16>),
    F32(PyReadonlyArray4<'py, f32>),
}

/// Evaluates `$body` with `$array` as the batch's own type.
macro_rules! with_array {
    ($batch:expr, |$array:ident| $body:expr) => {
        match $batch {
            $crate::arrays::Batch::U8($array) => $body,
            $crate::arrays::Batch::U16($array) => $body,
            $crate::arrays::Batch::F32($array) => $body,
        }
    };
}
pub(crate) use with_array;

/// The number of pictures, and their shape.
pub fn layout<T: numpy::Element>(array: &PyReadonlyArray4<T>) -> (usize, Shape) {
    let shape = array.shape();
    (shape[0], Shape { height: shape[1], width: shape[2], channels: shape[3] })
}
