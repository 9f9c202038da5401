// Operands of moments.wgsl: windows of two tables, addressed as in shared/gather.wgsl.

@group(0) @binding(2) var<storage, read> left_table: array<vec4f>;
@group(0) @binding(3) var<storage, read> left_windows: array<u32>;
@group(0) @binding(4) var<storage, read> right_table: array<vec4f>;
@group(0) @binding(5) var<storage, read> right_windows: array<u32>;

fn left(site: u32, matrix: u32, row: u32, quad: u32) -> vec4f {
    return left_table[(left_windows[HEIGHT + site] + left_windows[row]) * batch.quads + quad];
}

fn right(site: u32, matrix: u32, row: u32, quad: u32) -> vec4f {
    return right_table[(right_windows[WIDTH + site] + right_windows[row]) * batch.quads + quad];
}
