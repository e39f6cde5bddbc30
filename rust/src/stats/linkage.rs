//! Average-linkage clustering, with the dot product as the similarity.

use crate::error::Result;
use crate::runtime::simd::{Lanes, MAX_LANES};
use crate::runtime::workers::Workers;

/// Returns, for each point, the lowest point index in its cluster. Clusters merge while the mean
/// similarity of their points exceeds `min_similarity`.
///
/// That mean equals the dot product of the cluster means, so no distance matrix is stored.
pub fn cluster_by_average_linkage(
    points: &[f32],
    dimension_count: usize,
    min_similarity: f32,
    workers: &Workers,
) -> Result<Vec<usize>> {
    let (point_count, row_len) = (
        points.len() / dimension_count,
        dimension_count.next_multiple_of(MAX_LANES),
    );
    let mut means = vec![0.0; point_count * row_len];
    for (mean, point) in means
        .chunks_mut(row_len)
        .zip(points.chunks(dimension_count))
    {
        mean[..dimension_count].copy_from_slice(point);
    }
    let mut members: Vec<Vec<usize>> = (0..point_count).map(|i| vec![i]).collect();
    // The nearest-neighbour chain: each cluster is the nearest to its predecessor.
    let (mut active_clusters, mut chain): (Vec<usize>, Vec<usize>) =
        ((0..point_count).collect(), Vec::new());
    while let Some(&first) = active_clusters.first() {
        workers.check_cancelled()?;
        let cluster = chain.pop().unwrap_or(first);
        let (mut nearest, mut max_similarity) = (cluster, min_similarity);
        vectorized!(simd => {
            // The predecessor is tested first, so that it wins ties and the chain has no cycle.
            for &other in chain.last().into_iter().chain(&active_clusters) {
                let mut sum = Lanes::splat(simd, 0.0);
                let (a, b) = (&means[cluster * row_len..][..row_len], &means[other * row_len..][..row_len]);
                for index in (0..row_len).step_by(size_of_val(&sum.1) / size_of::<f32>()) {
                    sum = Lanes::load(simd, &a[index..]).mul_add(Lanes::load(simd, &b[index..]), sum);
                }
                if other != cluster && sum.reduce_sum() > max_similarity {
                    (nearest, max_similarity) = (other, sum.reduce_sum());
                }
            }
        });
        if nearest != cluster && !chain.contains(&nearest) {
            chain.extend([cluster, nearest]);
            continue;
        }
        // A cluster with no neighbour above `min_similarity` is final, since merging other clusters
        // only averages their similarities.
        active_clusters.retain(|&other| other != cluster);
        if nearest != cluster {
            chain.retain(|&other| other != nearest);
            let merged_members = std::mem::take(&mut members[cluster]);
            let fraction = merged_members.len() as f32
                / (merged_members.len() + members[nearest].len()) as f32;
            for i in 0..dimension_count {
                means[nearest * row_len + i] +=
                    fraction * (means[cluster * row_len + i] - means[nearest * row_len + i]);
            }
            members[nearest].extend(merged_members);
        }
    }
    let mut first_members = vec![0; point_count];
    for cluster_members in &members {
        let first = cluster_members.iter().min().copied().unwrap_or(0);
        cluster_members
            .iter()
            .for_each(|&point| first_members[point] = first);
    }
    Ok(first_members)
}
