// The E-step of the coupled mixture: w[site][k] = softmax over k of the score of (u, v) under
// component k (Lin and Tang, Eq. 21 and 22), and the log-likelihood.
//
// A workgroup owns one site of 8 quads. A thread owns one component of one quad.
// The first barrier publishes the scores, and the second the quads' log-likelihoods, which one
// thread adds in order. The two use different arrays, so nothing is overwritten while it is read.

// [site][4 * GROUPS][quad]
@group(0) @binding(1) var<storage, read> u: array<vec4f>;
@group(0) @binding(2) var<storage, read> v: array<vec4f>;
// [site][COMPONENTS][GROUPS][1 + DIM], lower triangular.
@group(0) @binding(3) var<storage, read> u_whitening: array<vec4f>;
@group(0) @binding(4) var<storage, read> v_whitening: array<vec4f>;
// [site][COMPONENTS], both sides' added up.
@group(0) @binding(5) var<storage, read> offsets: array<f32>;
// [site][COMPONENTS][quad]
@group(0) @binding(6) var<storage, read_write> posteriors: array<vec4f>;
// [site][PARTS]. Each chunk of samples adds to it.
@group(0) @binding(7) var<storage, read_write> likelihoods: array<f32>;

var<workgroup> scores: array<vec4f, 8u * COMPONENTS>;
var<workgroup> evidence: array<f32, 8>;

@compute @workgroup_size(8, COMPONENTS)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let quad = id.x;
    let site = id.z;
    let component = site * COMPONENTS + local.y;
    var squared = vec4f();
    for (var group = 0u; group < GROUPS; group++) {
        let panel = (component * GROUPS + group) * (1u + DIM);
        var u_white = biased(u_whitening[panel]);
        var v_white = biased(v_whitening[panel]);
        for (var i = 0u; i < min(4u * group + 4u, DIM); i++) {
            let at = (4u * GROUPS * site + i) * batch.quads + quad;
            add_outer(&u_white, u_whitening[panel + 1u + i], u[at]);
            add_outer(&v_white, v_whitening[panel + 1u + i], v[at]);
        }
        squared += squares(u_white) + squares(v_white);
    }
    let score = offsets[component] - 0.5 * squared;
    scores[8u * local.y + local.x] = score;
    workgroupBarrier();

    var best = score;
    for (var k = 0u; k < COMPONENTS; k++) {
        best = max(best, scores[8u * k + local.x]);
    }
    var total = vec4f();
    for (var k = 0u; k < COMPONENTS; k++) {
        total += exp(max(scores[8u * k + local.x] - best, vec4f(-80.0)));
    }
    let posterior = exp(max(score - best, vec4f(-80.0))) / total;
    posteriors[component * batch.quads + quad] = select(vec4f(), posterior, real(quad));
    if local.y == 0u {
        evidence[local.x] = dot(select(vec4f(), best + log(total), real(quad)), vec4f(1.0));
    }
    workgroupBarrier();

    if local.x == 0u && local.y == 0u {
        var sum = 0.0;
        for (var i = 0u; i < 8u; i++) {
            sum += evidence[i];
        }
        likelihoods[site * PARTS + quad / 8u] += sum;
    }
}
