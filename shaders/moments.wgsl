// Sums of outer products: sums[site][k] += sum over samples of left * right^T, a matrix of
// HEIGHT by WIDTH. This one kernel gives C_xy, S_X and S_Y, the mixture's weighted moments, the
// CBT's normal equations and a network's weight gradients; a file in operands/ says what `left` and
// `right` are.
//
// A workgroup owns a tile of up to 32x32 sums of one site and component. A thread owns 4x4 of
// them, DOWN rows and ACROSS columns apart, so that neighbours read neighbouring banks: 64
// multiply-adds for eight loads. One dispatch adds one chunk of samples, and chunks follow in
// order, so a sum repeats exactly.
//
// The first barrier publishes a slab of 8 quads; the second keeps it until all have read it.

@group(0) @binding(1) var<storage, read_write> sums: array<f32>;

const TALL = 4u * DOWN;
const WIDE = 4u * ACROSS;
const TILES_ACROSS = (WIDTH + WIDE - 1u) / WIDE;

// [quad][row]. The odd pitch spreads the stores of a row over the banks.
var<workgroup> lefts: array<vec4f, 8u * (TALL + 1u)>;
var<workgroup> rights: array<vec4f, 8u * (WIDE + 1u)>;

fn add_row(matrix: u32, row: u32, column: u32, values: vec4f) {
    if row >= HEIGHT {
        return;
    }
    let at = (matrix * HEIGHT + row) * WIDTH + column;
    if column < WIDTH { sums[at] += values.x; }
    if column + ACROSS < WIDTH { sums[at + ACROSS] += values.y; }
    if column + 2u * ACROSS < WIDTH { sums[at + 2u * ACROSS] += values.z; }
    if column + 3u * ACROSS < WIDTH { sums[at + 3u * ACROSS] += values.w; }
}

@compute @workgroup_size(ACROSS, DOWN)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_id) local: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let top = id.x / TILES_ACROSS * TALL;
    let first = id.x % TILES_ACROSS * WIDE;
    let site = id.z;
    let matrix = site * COMPONENTS + id.y;
    var tile = Tile();
    for (var slab = 0u; slab < batch.quads; slab += 8u) {
        // Rows past the edge repeat the last one. Their sums are never stored.
        for (var i = thread; i < 8u * TALL; i += ACROSS * DOWN) {
            lefts[i % 8u * (TALL + 1u) + i / 8u] = left(site, matrix, min(top + i / 8u, HEIGHT - 1u), slab + i % 8u);
        }
        for (var i = thread; i < 8u * WIDE; i += ACROSS * DOWN) {
            rights[i % 8u * (WIDE + 1u) + i / 8u] = right(site, matrix, min(first + i / 8u, WIDTH - 1u), slab + i % 8u);
        }
        workgroupBarrier();
        for (var quad = 0u; quad < 8u; quad++) {
            let l = quad * (TALL + 1u) + local.y;
            let r = quad * (WIDE + 1u) + local.x;
            let columns = mat4x4f(rights[r], rights[r + ACROSS], rights[r + 2u * ACROSS], rights[r + 3u * ACROSS]);
            tile.r0 += lefts[l] * columns;
            tile.r1 += lefts[l + DOWN] * columns;
            tile.r2 += lefts[l + 2u * DOWN] * columns;
            tile.r3 += lefts[l + 3u * DOWN] * columns;
        }
        workgroupBarrier();
    }
    add_row(matrix, top + local.y, first + local.x, tile.r0);
    add_row(matrix, top + local.y + DOWN, first + local.x, tile.r1);
    add_row(matrix, top + local.y + 2u * DOWN, first + local.x, tile.r2);
    add_row(matrix, top + local.y + 3u * DOWN, first + local.x, tile.r3);
}
