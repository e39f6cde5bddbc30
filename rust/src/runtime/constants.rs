//! Tuned parameters of which each trained model stores a copy, so that new defaults cannot change
//! an existing model.

/// Declares `struct Constants`, with a line for each field:
/// `name as "key": type = default in valid_range;`.
///
/// Model files store each value under its key, so a key must never change.
macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident as $key:literal: $type:ty = $value:literal in $range:expr;)*) => {
        #[derive(Clone, Copy, Debug)]
        pub struct Constants {
            $($(#[$doc])* pub $name: $type,)*
        }

        impl Default for Constants {
            fn default() -> Self {
                Self { $($name: $value,)* }
            }
        }

        impl Constants {
            pub const DEFAULTS_BY_KEY: &[(&str, f64)] = &[$(($key, $value as f64),)*];

            pub fn from_stored(
                values: &std::collections::HashMap<String, f64>,
            ) -> $crate::error::Result<Self> {
                Ok(Self {$(
                    $name: (values.get($key).map(|&value| value as $type))
                        .filter(|value| ($range).contains(value))
                        .ok_or($crate::error::Error::InvalidConstant($key))?,
                )*})
            }
        }
    };
}
