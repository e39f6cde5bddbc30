//! Filters, transforms and spectra.

pub mod analytic;
pub mod band;
pub mod cepstra;
pub mod complex_signal;
pub mod convolution;
pub mod decibels;
pub mod fft;
pub mod filterbank;
pub mod periodicity;
pub mod pyramid;
pub mod series;
pub mod spectrogram;
