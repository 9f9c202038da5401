// Samples lie in tables of [row][quad], four to a vec4, so neighbouring threads read neighbouring
// memory. A "site" is a patch position; `patch` is a reserved word.

struct Batch {
    // Real samples. The rest of a row is zero.
    count: u32,
    // The length of a table's row: a multiple of 8, and of 32 when applying.
    quads: u32,
}

@group(0) @binding(0) var<uniform> batch: Batch;

// Which samples of a quad are real.
fn real(quad: u32) -> vec4<bool> {
    return vec4u(4u * quad) + vec4u(0u, 1u, 2u, 3u) < vec4u(batch.count);
}
