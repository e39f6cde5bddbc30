//! `vocalrs._core`: converts arrays, releases the GIL and maps errors.

mod contour;
mod csv_parser;
mod detect;
mod dsp;
mod embedding;
mod estimate;
mod features;
mod hmm;
mod measurement;
mod passes;
mod playback;
mod stats;
mod support;

#[pyo3::pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        contour::compute_contours,
        csv_parser::parse_csv_columns,
        detect::{Detector, FrameTrack, Scanner, Segmenter},
        dsp::compute_spectrogram,
        embedding::Embedder,
        estimate::{estimate_clips, estimate_robust, estimate_thesis},
        features::{FeatureExtractor, compute_features, compute_template, find_max_channel_count},
        hmm::{Decoder, HmmScorer, initialise_models, train_models},
        measurement::{measure_contour, measure_waveform},
        passes::{assign_passes, compute_max_pause_s},
        playback::{FrequencyShifter, resample},
        stats::{
            cluster_by_average_linkage, compute_edit_distance, match_boxes, multiply_matrices,
        },
    };

    #[pymodule_init]
    fn add_constants(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add(
            "FEATURE_CONSTANTS",
            crate::features::extractor::Constants::DEFAULTS_BY_KEY,
        )?;
        module.add(
            "DETECTOR_CONSTANTS",
            crate::detect::constants::Constants::DEFAULTS_BY_KEY,
        )?;
        module.add("EMBEDDING_BLOCKS", crate::features::embedding::BLOCKS)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
