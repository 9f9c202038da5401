//! The one kind of tensor: a batch of matrices.

use std::fmt;

/// Matrices of one size, each stored by rows.
#[derive(Clone, PartialEq)]
pub struct Matrices {
    shape: [usize; 3],
    values: Vec<f32>,
}

impl Matrices {
    /// Takes the values of `[count, rows, columns]`.
    ///
    /// # Panics
    /// If there are more or fewer values than that.
    pub fn new(shape: [usize; 3], values: Vec<f32>) -> Self {
        assert_eq!(values.len(), shape.iter().product::<usize>(), "values for {shape:?}");
        Self { shape, values }
    }

    /// `[count, rows, columns]` zeros.
    pub fn zeros(shape: [usize; 3]) -> Self {
        Self::new(shape, crate::scratch::zeros(shape.iter().product()))
    }

    pub(crate) fn reshaped(self, shape: [usize; 3]) -> Self {
        Self::new(shape, self.values)
    }

    /// `[count, rows, columns]`.
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    /// All values, matrix after matrix.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// All values, matrix after matrix.
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }

    /// One matrix.
    pub fn matrix(&self, index: usize) -> &[f32] {
        let len = self.shape[1] * self.shape[2];
        &self.values[index * len..][..len]
    }

    /// One row of one matrix.
    pub fn row(&self, index: usize, row: usize) -> &[f32] {
        &self.matrix(index)[row * self.shape[2]..][..self.shape[2]]
    }
}

impl fmt::Debug for Matrices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Matrices({:?})", self.shape)
    }
}
