// A batch of resampling is a strip of rows, which may run through many pictures or part of one.
// Sizes are not constants here, so pictures of all sizes share one pipeline.

struct Strip {
    // Levels in a row, and rows in a picture.
    input_len: u32,
    input_height: u32,
    output_len: u32,
    output_height: u32,
    // The strip's first row in its first picture, and its number of rows.
    input_first: u32,
    input_rows: u32,
    output_first: u32,
    output_rows: u32,
    channels: u32,
    // Weights for each output pixel.
    taps_across: u32,
    taps_down: u32,
}

@group(0) @binding(0) var<uniform> strip: Strip;
// For each output pixel along the axis, its first input pixel and then the bits of its weights.
@group(0) @binding(2) var<storage, read> taps: array<u32>;
