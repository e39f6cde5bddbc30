//! Infrastructure without signal processing: SIMD, threads, stored constants and CSV parsing.

#[macro_use]
mod constants;
pub mod csv_parser;
#[macro_use]
pub mod simd;
#[cfg(test)]
pub mod testing;
pub mod workers;
