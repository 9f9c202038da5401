// The register tile of every product: four named rows of four sums, so that nothing spills.

struct Tile { r0: vec4f, r1: vec4f, r2: vec4f, r3: vec4f }

// Each row starts at its own bias.
fn biased(bias: vec4f) -> Tile {
    return Tile(bias.xxxx, bias.yyyy, bias.zzzz, bias.wwww);
}

// tile += rows * columns^T: sixteen multiply-adds for two loads.
fn add_outer(tile: ptr<function, Tile>, rows: vec4f, columns: vec4f) {
    (*tile).r0 = fma(rows.xxxx, columns, (*tile).r0);
    (*tile).r1 = fma(rows.yyyy, columns, (*tile).r1);
    (*tile).r2 = fma(rows.zzzz, columns, (*tile).r2);
    (*tile).r3 = fma(rows.wwww, columns, (*tile).r3);
}

// The squared length of each column.
fn squares(tile: Tile) -> vec4f {
    return tile.r0 * tile.r0 + tile.r1 * tile.r1 + tile.r2 * tile.r2 + tile.r3 * tile.r3;
}
