// Reads levels of LEVEL_BYTES each (u8, u16 or f32) as they crossed the bus, on the scale of 0 to 1.

@group(0) @binding(1) var<storage, read> input: array<u32>;

fn read_level(index: u32) -> f32 {
    if LEVEL_BYTES == 1u {
        return f32((input[index / 4u] >> (index % 4u * 8u)) & 0xffu) * (1.0 / 255.0);
    }
    if LEVEL_BYTES == 2u {
        return f32((input[index / 2u] >> (index % 2u * 16u)) & 0xffffu) * (1.0 / 65535.0);
    }
    return bitcast<f32>(input[index]);
}
