//! xlsx, read cell by cell, so that memory follows the ids and not the sheet's size.

use std::{borrow::Cow, fmt::Display, io::Cursor, ops::ControlFlow};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::{
    archive::{self, Refusal},
    selection::Selection,
    table::{self, HEADER_ROWS, TopRow},
    text::bare,
};
use crate::daemon::lists::listing::{Collector, Listing, quoted, some_of};

/// The most cells that are kept of the top of all sheets, to look for the header in.
const MOST_TOP_CELLS: usize = 500_000;
/// Spreadsheets keep 15 digits of a number, and turn the rest into zeros.
const FIRST_ROUNDED: f64 = 1e15;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

/// A cell that is not blank.
struct Cell<'a> {
    row: u32,
    column: usize,
    value: &'a DataRef<'a>,
    /// A number format such as `00000` shows this many digits.
    digits: usize,
}

pub fn parse(bytes: &[u8], selection: Selection) -> Result<Listing, String> {
    archive::measure(bytes).map_err(|refusal| match refusal {
        Refusal::Damaged(error) => damaged(error),
        excess => format!("{excess}; save the id column as CSV"),
    })?;
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let mut sheets = Vec::new();
    let names = candidates(&book, selection.sheet)?;
    let most_cells = MOST_TOP_CELLS / names.len();
    for sheet in names {
        let top = top_rows(&mut book, &sheet, most_cells)?;
        sheets.push((sheet, top));
    }
    let is_list = |top: &[TopRow<u32>]| table::find_header(top, selection.columns).is_some();
    let lists: Vec<_> = sheets.iter().filter(|(_, top)| is_list(top)).collect();
    let (sheet, top) = match lists[..] {
        [only] => only,
        [] => match sheets.iter().find(|(_, top)| !top.is_empty()) {
            Some(first) => first,
            None => return Ok(Listing::default()),
        },
        _ => {
            let names: Vec<_> = lists.iter().map(|(name, _)| name).collect();
            return Err(format!(
                "has several sheets that could be the list; set `sheet` to one of {}",
                some_of(&names)
            ));
        }
    };
    let ids = Collector::new(selection.pattern);
    match selection.columns {
        [] => read_only_column(&mut book, sheet, ids),
        names => read_columns(&mut book, sheet, top, names, ids),
    }
}

fn damaged(error: impl Display) -> String {
    format!("is cut off, damaged or not an xlsx workbook ({error}); save it again as xlsx or CSV")
}

/// The sheet that was asked for, or else every visible one.
fn candidates(book: &Workbook, wanted: Option<&str>) -> Result<Vec<String>, String> {
    let sheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<String> = match wanted {
        Some(wanted) if sheets.clone().any(|sheet| sheet.name == wanted) => vec![wanted.to_owned()],
        Some(wanted) => sheets.map(|sheet| sheet.name.clone()).filter(|name| table::same_name(name, wanted)).collect(),
        None => sheets.filter(|sheet| sheet.visible == SheetVisible::Visible).map(|sheet| sheet.name.clone()).collect(),
    };
    if names.is_empty() {
        let wanted = wanted.map_or("that is visible".into(), quoted);
        return Err(format!("has no sheet {wanted}; set `sheet` to one of {}", some_of(&book.sheet_names())));
    }
    Ok(names)
}

fn each_cell(
    book: &mut Workbook,
    sheet: &str,
    mut visit: impl FnMut(Cell) -> Result<ControlFlow<()>, String>,
) -> Result<(), String> {
    let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
    let zeros = |code: &str| if code.bytes().all(|c| c == b'0') { code.len().min(32) } else { 0 };
    let digits: Vec<usize> =
        cells.styles().iter().map(|style| style.number_format.as_ref().map_or(0, |f| zeros(&f.format_code))).collect();
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let ((row, column), value) = (cell.get_position(), cell.get_value());
        let cell = Cell { row, column: column as usize, value, digits: digits.get(style).copied().unwrap_or(0) };
        if !cell.is_blank() && visit(cell)?.is_break() {
            break;
        }
    }
    Ok(())
}

fn top_rows(book: &mut Workbook, sheet: &str, mut most_cells: usize) -> Result<Vec<TopRow<u32>>, String> {
    let mut rows: Vec<TopRow<u32>> = Vec::new();
    each_cell(book, sheet, |cell| {
        let text = (cell.column, cell.read().0.chars().take(256).collect());
        let is_full = rows.len() == HEADER_ROWS;
        match rows.last_mut() {
            Some(row) if row.at == cell.row => row.cells.push(text),
            _ if is_full => return Ok(ControlFlow::Break(())),
            _ => rows.push(TopRow { at: cell.row, cells: vec![text] }),
        }
        most_cells = most_cells.saturating_sub(1);
        Ok(if most_cells == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(rows)
}

/// What a row below the header has in the id columns.
struct IdRow {
    number: u32,
    in_totals: bool,
    cells: Vec<String>,
    /// The first cell that cannot be part of an id, and why.
    fault: Option<(usize, &'static str)>,
}

impl IdRow {
    /// Leaves the row blank.
    fn move_to(&mut self, ids: &mut Collector, names: &[String]) -> Result<(), String> {
        let place = || place(self.number);
        match self.fault.take() {
            Some((index, fault)) => ids.reject(&self.cells[index], fault, place)?,
            None => table::add_row(ids, self.cells.iter().map(|cell| bare(cell)), names, self.in_totals, place)?,
        }
        self.cells.iter_mut().for_each(String::clear);
        Ok(())
    }
}

fn read_columns(
    book: &mut Workbook,
    sheet: &str,
    top: &[TopRow<u32>],
    names: &[String],
    mut ids: Collector,
) -> Result<Listing, String> {
    let header = table::find_header(top, names).ok_or_else(|| table::no_such_column(top, names))?;
    let columns = header.columns(names)?;
    let mut row = IdRow { number: header.at, in_totals: false, cells: vec![String::new(); names.len()], fault: None };
    each_cell(book, sheet, |cell| {
        if cell.row > header.at && cell.row != row.number {
            row.move_to(&mut ids, names)?;
            (row.number, row.in_totals) = (cell.row, table::is_total(&cell.read().0));
        }
        if let Some(index) = columns.iter().position(|&column| cell.row > header.at && column == cell.column) {
            let (text, fault) = cell.read();
            text.as_ref().clone_into(&mut row.cells[index]);
            row.fault = row.fault.or(fault.map(|fault| (index, fault)));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    row.move_to(&mut ids, names)?;
    table::finish(ids, names, row.number > header.at)
}

fn read_only_column(book: &mut Workbook, sheet: &str, mut ids: Collector) -> Result<Listing, String> {
    let mut column = None;
    each_cell(book, sheet, |cell| {
        if *column.get_or_insert(cell.column) != cell.column {
            return Err("has several columns; set `column` to the header of the one with the ids".into());
        }
        match cell.read() {
            (text, None) => table::add_headerless(&mut ids, bare(&text), || place(cell.row))?,
            (text, Some(fault)) => ids.reject(&text, fault, || place(cell.row))?,
        }
        Ok(ControlFlow::Continue(()))
    })?;
    ids.finish()
}

fn place(row: u32) -> String {
    format!("row {}", u64::from(row) + 1)
}

impl Cell<'_> {
    fn is_blank(&self) -> bool {
        match self.value {
            DataRef::String(text) => bare(text).is_empty(),
            DataRef::SharedString(text) => bare(text).is_empty(),
            value => *value == DataRef::Empty,
        }
    }

    /// The cell as text, and why it cannot be an id, if its type says so.
    fn read(&self) -> (Cow<'_, str>, Option<&'static str>) {
        const ROUNDED: &str = "has more than the 15 digits that a spreadsheet keeps of a number; \
                               format the column as text and enter the ids again";
        const NOT_TEXT: &str = "is neither text nor a whole number; format the column as text and enter the id again";
        let digits = self.digits;
        match self.value {
            DataRef::String(text) => (text.into(), None),
            DataRef::SharedString(text) => ((*text).into(), None),
            DataRef::Int(number) => (format!("{number:0digits$}").into(), None),
            DataRef::Float(number) if number.abs() >= FIRST_ROUNDED => (format!("{number:E}").into(), Some(ROUNDED)),
            DataRef::Float(number) if number.fract() == 0.0 => (format!("{:0digits$}", *number as i64).into(), None),
            DataRef::Float(number) => (number.to_string().into(), Some(NOT_TEXT)),
            DataRef::Bool(value) => (value.to_string().into(), Some(NOT_TEXT)),
            DataRef::Error(error) => (error.to_string().into(), Some("is the error of a formula; fix the formula")),
            _ => ("a date or time".into(), Some(NOT_TEXT)),
        }
    }
}
