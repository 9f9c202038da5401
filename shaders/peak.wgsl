// A device's own limits. With no ROUNDS this is a copy. With many it is nothing but multiply-adds,
// 16 a round in independent chains, which depend on the input so that no compiler can fold them.
//
// A thread owns one vec4. There is no barrier.

@group(0) @binding(0) var<storage, read> input: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let x = input[id.x];
    var tile = biased(x + vec4f(1.0, 2.0, 3.0, 4.0));
    for (var round = 0u; round < ROUNDS; round++) {
        tile = Tile(fma(tile.r0, x, x), fma(tile.r1, x, x), fma(tile.r2, x, x), fma(tile.r3, x, x));
    }
    output[id.x] = squares(tile);
}
