// Clamps, rounds and packs four levels of LEVEL_BYTES each (u8, u16 or f32) for the bus.

@group(0) @binding(1) var<storage, read_write> output: array<u32>;

fn write_levels(quad: u32, values: vec4f) {
    let at = quad * LEVEL_BYTES;
    if LEVEL_BYTES == 1u {
        output[at] = pack4x8unorm(values);
    } else if LEVEL_BYTES == 2u {
        output[at] = pack2x16unorm(values.xy);
        output[at + 1u] = pack2x16unorm(values.zw);
    } else {
        let bits = bitcast<vec4u>(saturate(values));
        output[at] = bits.x;
        output[at + 1u] = bits.y;
        output[at + 2u] = bits.z;
        output[at + 3u] = bits.w;
    }
}
