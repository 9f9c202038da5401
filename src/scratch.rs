//! Buffers that are used again and again.

/// The first `len` items of a buffer, which is replaced if it is too small. They hold leftovers.
pub(crate) fn room<T: bytemuck::Zeroable>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        *buffer = bytemuck::zeroed_vec(len);
    }
    &mut buffer[..len]
}
