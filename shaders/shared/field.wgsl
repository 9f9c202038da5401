// A field holds the channels of a batch of pictures as [quad][pixel], four channels to a vec4, so
// neighbouring threads read neighbouring memory. Pictures follow each other without a gap. Sizes are
// not constants here, so pictures of all sizes share one pipeline.

struct Batch {
    // Real pixels. The rest of a plane is zero.
    pixels: u32,
    // The length of a plane: a multiple of 128, and more than `pixels`.
    plane: u32,
    width: u32,
    height: u32,
    // The fours of pixels that one workgroup of moments.wgsl sums.
    quads: u32,
    // The size of an output picture, which may end inside its last places.
    picture_width: u32,
    picture_height: u32,
}

@group(0) @binding(0) var<uniform> batch: Batch;

// Channel 25 of a field of windows holds the share of detail. Its weights are zero.
const SHARE_QUAD = 6u;

// Four pixels, and where they lie in their pictures.
struct Places { pixels: vec4u, x: vec4u, y: vec4u }

fn places(pixels: vec4u) -> Places {
    return Places(pixels, pixels % batch.width, pixels / batch.width % batch.height);
}

// The pixels under one of nine taps. Those outside their picture become a pixel that is zero.
fn under(at: Places, tap: u32) -> vec4u {
    let right = tap % 3u - 1u;
    let down = tap / 3u - 1u;
    let inside = (at.x + right < vec4u(batch.width)) & (at.y + down < vec4u(batch.height)) & (at.pixels < vec4u(batch.pixels));
    return select(vec4u(batch.pixels), at.pixels + (down * batch.width + right), inside);
}
