// A step on a table, whose rows it both reads and writes. No row is both, so threads cannot race.
// Sizes are not constants here, so all products share one pipeline. Workgroups are numbered by y
// and then z, LAYER to each z.

struct Step {
    sites: u32,
    // The rows that a site reads, and those that it writes.
    inputs: u32,
    outputs: u32,
    // A product's sites for each matrix.
    share: u32,
    // Whether a product adds its results; twice a search's sharpness, as a float's bits.
    mode: u32,
    // Each list of windows is the offsets of its rows, and then each site's origin.
    places: array<u32>,
}

@group(0) @binding(1) var<storage, read_write> table: array<vec4f>;
@group(0) @binding(2) var<storage, read> step: Step;

// Rows past the end of a window of `len` repeat its last.
fn row(list: u32, len: u32, site: u32, index: u32) -> u32 {
    return step.places[list + len + site] + step.places[list + min(index, len - 1u)];
}

fn write_row(site: u32, index: u32, quad: u32, values: vec4f, add: bool) {
    if index < step.outputs {
        let at = row(step.inputs + step.sites, step.outputs, site, index) * batch.quads + quad;
        if add {
            table[at] += values;
        } else {
            table[at] = values;
        }
    }
}

fn write_tile(site: u32, group: u32, quad: u32, tile: Tile, add: bool) {
    write_row(site, 4u * group, quad, tile.r0, add);
    write_row(site, 4u * group + 1u, quad, tile.r1, add);
    write_row(site, 4u * group + 2u, quad, tile.r2, add);
    write_row(site, 4u * group + 3u, quad, tile.r3, add);
}
