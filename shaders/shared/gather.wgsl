// The gathered product: four rows of basis * window, for one quad of samples.

@group(0) @binding(1) var<storage, read> table: array<vec4f>;
// Row i of a site's window is table row windows[i] + windows[WINDOW + site].
@group(0) @binding(2) var<storage, read> windows: array<u32>;
// [site][GROUPS][1 + WINDOW]: panels of four rows, each a bias and then its columns.
@group(0) @binding(3) var<storage, read> basis: array<vec4f>;
// [site][4 * GROUPS][quad]
@group(0) @binding(4) var<storage, read_write> codes: array<vec4f>;

fn gathered_product(site: u32, group: u32, quad: u32) -> Tile {
    let panel = (site * GROUPS + group) * (1u + WINDOW);
    let origin = windows[WINDOW + site];
    var tile = biased(basis[panel]);
    for (var i = 0u; i < WINDOW; i++) {
        add_outer(&tile, basis[panel + 1u + i], table[(origin + windows[i]) * batch.quads + quad]);
    }
    return tile;
}

fn write_codes(site: u32, group: u32, quad: u32, tile: Tile) {
    let at = 4u * (site * GROUPS + group) * batch.quads + quad;
    codes[at] = tile.r0;
    codes[at + batch.quads] = tile.r1;
    codes[at + 2u * batch.quads] = tile.r2;
    codes[at + 3u * batch.quads] = tile.r3;
}
