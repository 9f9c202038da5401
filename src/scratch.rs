//! Large buffers, and those that are used again and again.

use bytemuck::Zeroable;

/// The first `len` items of a buffer, which is replaced if it is too small. They hold leftovers.
pub(crate) fn room<T: Zeroable>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        *buffer = zeros(len);
    }
    &mut buffer[..len]
}

/// A buffer that will be written all over.
pub(crate) fn zeros<T: Zeroable>(len: usize) -> Vec<T> {
    // The system's zeros come untouched, but not with a vector's alignment.
    let is_plain = align_of::<T>() <= 16;
    let mut buffer =
        in_huge_pages(if is_plain { bytemuck::zeroed_vec(len) } else { Vec::with_capacity(len) });
    buffer.resize_with(len, T::zeroed);
    buffer
}

/// Asks Linux to back a large buffer that is still untouched with huge pages. Faulting it in 4 KiB
/// at a time takes half as long as `csl` takes to fill it.
pub(crate) fn in_huge_pages<T>(buffer: Vec<T>) -> Vec<T> {
    #[cfg(target_os = "linux")]
    {
        const PAGE: usize = 2 << 20;
        let start = buffer.as_ptr().cast::<u8>();
        let lead = start.align_offset(PAGE);
        let len = (buffer.capacity() * size_of::<T>()).saturating_sub(lead) / PAGE * PAGE;
        if len > 0 {
            // SAFETY: the range lies in the buffer, and this advice changes no byte. It may fail.
            #[allow(unsafe_code)]
            unsafe {
                libc::madvise(start.add(lead).cast_mut().cast(), len, libc::MADV_HUGEPAGE);
            }
        }
    }
    buffer
}
