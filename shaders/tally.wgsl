// Ends every pass, and counts it. The host counts too, so it knows when a driver has dropped a pass
// without a word. A copy would not do: Metal goes on to later copies after a pass has failed.
//
// There is one thread.

@group(0) @binding(0) var<storage, read_write> passes: u32;

@compute @workgroup_size(1)
fn main() {
    passes += 1u;
}
