// Rows of a table to pictures of LEN levels: level = table[START + level] + mean, packed for the bus.
//
// A thread owns four levels of one quad. A workgroup owns 32 levels of 8 quads, so it reads whole
// 128-byte lines and writes whole 32-byte sectors. There is no barrier.

@group(0) @binding(2) var<storage, read> mean: array<f32>;
@group(0) @binding(3) var<storage, read> table: array<vec4f>;

const RUNS = (LEN + 3u) / 4u;

fn levels(index: u32, quad: u32) -> vec4f {
    let level = min(index, LEN - 1u);
    return table[(START + level) * batch.quads + quad] + mean[level];
}

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.y >= RUNS {
        return;
    }
    let first = 4u * id.y;
    let pictures = transpose(mat4x4f(levels(first, id.x), levels(first + 1u, id.x), levels(first + 2u, id.x), levels(first + 3u, id.x)));
    let at = 4u * id.x * RUNS + id.y;
    write_levels(at, pictures[0]);
    write_levels(at + RUNS, pictures[1]);
    write_levels(at + 2u * RUNS, pictures[2]);
    write_levels(at + 3u * RUNS, pictures[3]);
}
