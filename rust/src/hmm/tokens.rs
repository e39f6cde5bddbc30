//! Token passing, for the decoder.

use pulp::Simd;

use super::network::{LOG_ZERO, Network, RESCALING_INTERVAL_FRAMES, subtract_max_score};
use crate::runtime::simd::Lanes;

/// The score of the best path into each state, with a tag that the caller defines. Both are
/// double-buffered.
pub struct Tokens {
    scores: [Vec<f32>; 2],
    tags: [Vec<f32>; 2],
    margin: usize,
    /// The total that has been subtracted from every score.
    pub score_offset: f64,
    pub frame_count: usize,
}

impl Tokens {
    pub fn new(network: &Network) -> Self {
        Self {
            scores: [network.create_row(LOG_ZERO), network.create_row(LOG_ZERO)],
            tags: [network.create_row(0.0), network.create_row(0.0)],
            margin: network.margin,
            score_offset: 0.0,
            frame_count: 0,
        }
    }

    #[inline(always)]
    pub fn scores(&self) -> &[f32] {
        &self.scores[self.frame_count % 2][self.margin..]
    }

    #[inline(always)]
    pub fn tags(&mut self) -> &mut [u32] {
        bytemuck::cast_slice_mut(&mut self.tags[self.frame_count % 2][self.margin..])
    }

    /// Advances by one frame. `entry_scores` and `entry_tags` describe paths that start at this
    /// frame.
    #[inline(always)]
    pub fn advance<S: Simd>(
        &mut self,
        simd: S,
        network: &Network,
        emissions: &[f32],
        (entry_scores, entry_tags): (&[f32], &[u32]),
    ) {
        let ([a, b], [c, d]) = (&mut self.scores, &mut self.tags);
        let (scores, tags, next_scores, next_tags) = match self.frame_count % 2 {
            0 => (a, c, b, d),
            _ => (b, d, a, c),
        };
        network.with_arcs(
            #[inline(always)]
            |arcs| {
                for index in (0..arcs.stride).step_by(S::F32_LANES) {
                    let mut best = Lanes::load(simd, &entry_scores[index..]);
                    let mut tag = Lanes::load(simd, bytemuck::cast_slice(&entry_tags[index..]));
                    for diagonal in 0..arcs.state_offsets.len() {
                        let score = arcs.score_arcs(simd, diagonal, scores, index);
                        tag = score
                            .greater_than(best)
                            .select(arcs.load_source_values(simd, diagonal, tags, index), tag);
                        best = best.max(score);
                    }
                    (best + Lanes::load(simd, &emissions[index..]))
                        .max(best.broadcast(LOG_ZERO))
                        .store(&mut next_scores[arcs.margin + index..]);
                    tag.store(&mut next_tags[arcs.margin + index..]);
                }
            },
        );
        self.frame_count += 1;
        if self.frame_count.is_multiple_of(RESCALING_INTERVAL_FRAMES) {
            self.score_offset +=
                subtract_max_score(simd, &mut next_scores[self.margin..][..network.stride]);
        }
    }
}
