//! The recognisers' features and the call embedding. All are independent of the gain and of the
//! sample rate.

pub mod call;
pub mod embedding;
pub mod extractor;
pub mod peaks;
mod segment;
