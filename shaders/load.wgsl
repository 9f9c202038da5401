// Pictures of LEN levels to a table: table[level][quad] = level of four pictures - mean.
//
// A thread owns one entry. A workgroup owns 8 quads of 32 levels, so it reads whole 32-byte
// sectors and writes whole 128-byte lines without workgroup memory or a barrier.

@group(0) @binding(2) var<storage, read> mean: array<f32>;
@group(0) @binding(3) var<storage, read_write> table: array<vec4f>;

@compute @workgroup_size(8, 32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let quad = id.x;
    let level = id.y;
    if level >= LEN {
        return;
    }
    let at = min(vec4u(4u * quad) + vec4u(0u, 1u, 2u, 3u), vec4u(batch.count - 1u)) * LEN + level;
    let values = vec4f(read_level(at.x), read_level(at.y), read_level(at.z), read_level(at.w));
    table[level * batch.quads + quad] = select(vec4f(), values - mean[level], real(quad));
}
