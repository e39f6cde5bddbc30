//! Groups calls into passes and bouts: one caller's calls, up to a pause.

mod buzzes;
pub mod call;
mod merging;
mod tracking;

use crate::error::Result;
use crate::runtime::workers::Workers;
use call::Call;

/// Returns the pass number and the feeding-buzz number of each of `calls`, which are sorted by
/// onset. Both count from 1 in time order, and buzz 0 means none.
pub fn assign_passes(calls: &[Call], workers: &Workers) -> Result<Vec<[u32; 2]>> {
    let trains = buzzes::find_pulse_trains(calls);
    let mut is_pulse = vec![false; calls.len()];
    trains.iter().flatten().for_each(|&i| is_pulse[i] = true);
    let search_calls: Vec<usize> = (0..calls.len()).filter(|&i| !is_pulse[i]).collect();
    let mut passes = merging::merge_tracks(
        calls,
        tracking::assign_tracks(calls, &search_calls, workers)?,
    );

    let mut assignments = vec![[0; 2]; calls.len()];
    let number_passes = |assignments: &mut [[u32; 2]], passes: &[Vec<usize>]| {
        for (pass, number) in passes.iter().zip(1..) {
            pass.iter().for_each(|&i| assignments[i][0] = number);
        }
    };
    number_passes(&mut assignments, &passes);
    let mut buzz_count = 0;
    for train in trains {
        match buzzes::find_approach_call(calls, &is_pulse, &train) {
            Some(call) => {
                buzz_count += 1;
                train.iter().for_each(|&i| assignments[i][1] = buzz_count);
                passes[assignments[call][0] as usize - 1].extend(train);
            }
            None => passes.push(train),
        }
    }
    passes.sort_by_key(|pass| pass[0]);
    number_passes(&mut assignments, &passes);
    Ok(assignments)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn generate_calls(
        start_s: f64,
        interval_s: f64,
        pitch_hz: f64,
        level_db: f64,
        count: u32,
    ) -> Vec<[f64; 6]> {
        let call = |i| {
            let onset_s = start_s + interval_s * f64::from(i);
            [
                onset_s,
                onset_s + 0.003,
                0.95 * pitch_hz,
                1.4 * pitch_hz,
                pitch_hz,
                level_db,
            ]
        };
        (0..count).map(call).collect()
    }

    /// The pass and buzz of each part's calls, without repeats.
    fn assign_parts(parts: &[Vec<[f64; 6]>]) -> Vec<Vec<[u32; 2]>> {
        let tagged = |(part, part_calls): (usize, &Vec<_>)| {
            part_calls.iter().map(|&x| (part, x)).collect::<Vec<_>>()
        };
        let mut rows: Vec<(usize, [f64; 6])> = parts.iter().enumerate().flat_map(tagged).collect();
        rows.sort_by(|a, b| a.1[0].total_cmp(&b.1[0]));
        let calls: Vec<_> = rows.iter().map(|row| Call::new(row.1)).collect();
        let mut result = vec![Vec::new(); parts.len()];
        for (row, assignment) in rows
            .iter()
            .zip(assign_passes(&calls, &Workers::inline()).unwrap())
        {
            result[row.0].push(assignment);
        }
        result.iter_mut().for_each(Vec::dedup);
        result
    }

    #[test]
    fn assign_passes_separates_callers_by_pitch_or_by_rhythm_and_level() {
        let first = generate_calls(0.0, 0.1, 45e3, 40.0, 30);
        for second in [
            generate_calls(0.05, 0.1, 55e3, 40.0, 30),
            generate_calls(0.04, 0.083, 45e3, 25.0, 36),
        ] {
            assert_eq!(assign_parts(&[first.clone(), second]), [[[1, 0]], [[2, 0]]]);
        }
    }

    #[test]
    fn assign_passes_splits_at_pause_but_not_at_buzz() {
        let parts = [
            generate_calls(0.0, 0.1, 45e3, 40.0, 10),
            generate_calls(0.93, 0.007, 36e3, 20.0, 12),
            generate_calls(1.2, 0.1, 45e3, 40.0, 10),
            generate_calls(3.2, 0.1, 45e3, 40.0, 10),
            generate_calls(9.0, 0.007, 36e3, 20.0, 12),
        ];
        assert_eq!(
            assign_parts(&parts),
            [[[1, 0]], [[1, 1]], [[1, 0]], [[2, 0]], [[3, 0]]]
        );
    }

    proptest! {
        #[test]
        fn assign_passes_numbers_all_calls_in_order(
            rows in prop::collection::vec((0.0..0.05, 1e-4..0.1, 1.0..12.0f64, 0.0..60.0), 0..200)
        ) {
            let mut onset_s = 0.0;
            let calls: Vec<_> = rows.iter().map(|&(gap_s, duration_s, log_pitch, level_db)| {
                onset_s += gap_s;
                Call::new([onset_s, onset_s + duration_s, f64::NAN, 2e5, log_pitch.exp(), level_db])
            }).collect();
            let mut max_pass = 0;
            for [pass, _] in assign_passes(&calls, &Workers::inline()).unwrap() {
                prop_assert!((1..=max_pass + 1).contains(&pass));
                max_pass = max_pass.max(pass);
            }
        }
    }
}
