// Projection and mixture, fused: codes[site] = sum over k of P(k | u) * (A_k u + b_k), where
// u = basis * window (Lin and Tang, Eq. 28 and 29). Neither u nor a posterior reaches memory.
//
// A workgroup owns one site of QUADS quads. A thread owns four rows of one quad. The softmax is
// taken online: the sum so far is rescaled whenever a better score turns up.
//
// The first barrier publishes u. In the loop, one barrier publishes each thread's part of a
// distance, and the next keeps the parts until all have read them.

// Both are [site][COMPONENTS][GROUPS][1 + DIM]. The whitening is lower triangular.
@group(0) @binding(5) var<storage, read> maps: array<vec4f>;
@group(0) @binding(6) var<storage, read> whitening: array<vec4f>;
@group(0) @binding(7) var<storage, read> offsets: array<f32>;

var<workgroup> u: array<vec4f, 4u * GROUPS * QUADS>;
var<workgroup> parts: array<vec4f, GROUPS * QUADS>;

@compute @workgroup_size(QUADS, GROUPS)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let site = id.z;
    let group = local.y;
    let own = gathered_product(site, group, id.x);
    let at = 4u * group * QUADS + local.x;
    u[at] = own.r0;
    u[at + QUADS] = own.r1;
    u[at + 2u * QUADS] = own.r2;
    u[at + 3u * QUADS] = own.r3;
    workgroupBarrier();

    let triangle = select(0u, min(4u * group + 4u, DIM), COMPONENTS > 1u);
    var sum = Tile();
    var total = vec4f();
    var best = vec4f(-1e37);
    for (var k = 0u; k < COMPONENTS; k++) {
        let panel = ((site * COMPONENTS + k) * GROUPS + group) * (1u + DIM);
        var mapped = biased(maps[panel]);
        var white = biased(whitening[panel]);
        for (var i = 0u; i < triangle; i++) {
            let code = u[i * QUADS + local.x];
            add_outer(&mapped, maps[panel + 1u + i], code);
            add_outer(&white, whitening[panel + 1u + i], code);
        }
        for (var i = triangle; i < DIM; i++) {
            add_outer(&mapped, maps[panel + 1u + i], u[i * QUADS + local.x]);
        }

        var score = vec4f();
        if COMPONENTS > 1u {
            parts[group * QUADS + local.x] = squares(white);
            workgroupBarrier();
            for (var other = 0u; other < GROUPS; other++) {
                score += parts[other * QUADS + local.x];
            }
            workgroupBarrier();
            score = offsets[site * COMPONENTS + k] - 0.5 * score;
        }

        let better = max(best, score);
        let old = exp(max(best - better, vec4f(-80.0)));
        let weight = exp(max(score - better, vec4f(-80.0)));
        best = better;
        total = total * old + weight;
        sum.r0 = sum.r0 * old + mapped.r0 * weight;
        sum.r1 = sum.r1 * old + mapped.r1 * weight;
        sum.r2 = sum.r2 * old + mapped.r2 * weight;
        sum.r3 = sum.r3 * old + mapped.r3 * weight;
    }
    let scale = 1.0 / total;
    write_codes(site, group, id.x, Tile(sum.r0 * scale, sum.r1 * scale, sum.r2 * scale, sum.r3 * scale));
}
