//! Parses a large CSV table into numeric and categorical columns.

use std::collections::HashMap;

use super::workers::Workers;
use crate::error::Result;

pub enum Column {
    /// NaN stands for an empty cell.
    Numbers(Vec<f64>),
    Categorical(Categorical),
}

/// A dictionary-encoded text column: row `i` has the text `categories[codes[i]]`.
#[derive(Default)]
pub struct Categorical {
    pub codes: Vec<u32>,
    pub categories: Vec<String>,
    code_by_category: HashMap<String, u32>,
}

impl Column {
    /// Appends `cell`. Returns `None` if another CSV parser might interpret it differently.
    fn push(&mut self, cell: &str) -> Option<()> {
        match self {
            Self::Numbers(values) if cell.is_empty() => values.push(f64::NAN),
            Self::Numbers(values) => {
                values.push(cell.parse().ok().filter(|x: &f64| x.is_finite())?)
            }
            Self::Categorical(Categorical {
                codes,
                categories,
                code_by_category,
            }) => {
                let previous_code = codes
                    .last()
                    .filter(|&&code| categories[code as usize] == cell);
                let code = match previous_code.or_else(|| code_by_category.get(cell)) {
                    Some(&code) => code,
                    None if cell.contains(['\r', '\n', '\0']) || cell.trim_start() != cell => {
                        return None;
                    }
                    None => {
                        categories.push(cell.to_owned());
                        *code_by_category
                            .entry(cell.to_owned())
                            .or_insert(categories.len() as u32 - 1)
                    }
                };
                codes.push(code);
            }
        }
        Some(())
    }
}

/// Parses the comma-separated rows after the header. Returns `None` if any row is not UTF-8, has
/// the wrong length, or has a cell that [`Column::push`] rejects.
pub fn parse_columns(
    text: &[u8],
    is_numeric_column: &[bool],
    workers: &Workers,
) -> Result<Option<Vec<Column>>> {
    let create_column = |&is_numeric| match is_numeric {
        true => Column::Numbers(Vec::new()),
        false => Column::Categorical(Categorical::default()),
    };
    let mut columns: Vec<Column> = is_numeric_column.iter().map(create_column).collect();
    let (mut reader, mut row) = (csv::Reader::from_reader(text), csv::StringRecord::new());
    while let Ok(has_row) = reader.read_record(&mut row) {
        workers.check_cancelled()?;
        if !has_row {
            return Ok(Some(columns));
        }
        let parsed = columns
            .iter_mut()
            .zip(&row)
            .try_for_each(|(column, cell)| column.push(cell));
        if row.len() != columns.len() || parsed.is_none() {
            break;
        }
    }
    Ok(None)
}
