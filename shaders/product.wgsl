// A gathered product on a table: at each site, rows = weights * window.
//
// A thread owns eight rows of two quads that lie 16 apart: 64 multiply-adds for two coalesced loads
// and three broadcasts. A workgroup owns eight such pairs of panels, of 32 quads. There is no barrier.

// [matrix][panel][1 + inputs]: panels of four rows, each a bias and then its columns.
@group(0) @binding(3) var<storage, read> weights: array<vec4f>;

@compute @workgroup_size(16, 8)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let groups = (step.outputs + 3u) / 4u;
    let pairs = (groups + 1u) / 2u;
    let work = 8u * (id.z * LAYER + id.y) + local.y;
    let site = work / pairs;
    let near = 32u * id.x + local.x;
    if site >= step.sites || near >= batch.quads {
        return;
    }
    let far = min(near + 16u, batch.quads - 1u);
    let group = 2u * (work % pairs);
    let low = (site / step.share * groups + group) * (1u + step.inputs) + 1u;
    let high = low + select(0u, 1u + step.inputs, group + 1u < groups);
    let origin = step.places[step.inputs + site];

    var low_near = Tile();
    var low_far = Tile();
    var high_near = Tile();
    var high_far = Tile();
    for (var i = 0u; i < step.inputs; i++) {
        let at = (origin + step.places[i]) * batch.quads;
        let nears = table[at + near];
        let fars = table[at + far];
        let lows = weights[low + i];
        let highs = weights[high + i];
        add_outer(&low_near, lows, nears);
        add_outer(&low_far, lows, fars);
        add_outer(&high_near, highs, nears);
        add_outer(&high_far, highs, fars);
    }
    write_tile(site, group, near, low_near, step.mode != 0u);
    write_tile(site, group + 1u, near, high_near, step.mode != 0u);
    if far == near + 16u {
        write_tile(site, group, far, low_far, step.mode != 0u);
        write_tile(site, group + 1u, far, high_far, step.mode != 0u);
    }
}
