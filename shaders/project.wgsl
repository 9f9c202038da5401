// Codes of training samples: codes[site] = basis[site] * window (Lin and Tang, Eq. 13 and 14).
//
// A thread owns four rows of one quad. A workgroup owns those rows for 64 quads, so each weight
// is one broadcast and each sample one coalesced load. There is no barrier.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < batch.quads {
        write_codes(id.z, id.y, id.x, gathered_product(id.z, id.y, id.x));
    }
}
