//! Error messages that are known. What is told of one is its template, and never the message itself.

/// Stands for what varies, and for what is not shown of it.
const SLOT: &str = "…";
const TRIED_BYTES: usize = 2000;

/// Their slot is a package or a command, which the code names.
const ABSENCES: [&str; 6] = [
    "No module named '…'",
    "cannot import name '…' from …",
    "there is no package called ‘…’",
    "there is no package called '…'",
    "could not find function \"…\"",
    "…: command not found",
];

/// The first that fits is taken.
const TEMPLATES: &str = "\
[Errno 2] No such file or directory: '…'
[Errno 13] Permission denied: '…'
[Errno 28] No space left on device…
[Errno 30] Read-only file system: '…'
Cannot save file into a non-existent directory: '…'
division by zero
float division by zero
list index out of range
math domain error
name '…' is not defined
'…' object has no attribute '…'…
'…' object is not …
invalid literal for int() with base 10: '…'
could not convert string to float: '…'
cannot convert float NaN to integer
not enough values to unpack …
too many values to unpack…
unsupported operand type(s) for …
'…' not supported between instances of …
'…' codec can't decode byte …
time data … does not match format …
time data … doesn't match format …
unconverted data remains…
Unknown datetime string format, unable to parse: …
Out of bounds nanosecond timestamp: …
Unable to parse string …
Unable to allocate … for an array …
Cannot convert non-finite values (NA or inf) to integer…
Cannot mask with non-boolean array containing NA / NaN values
Can only use .dt accessor with datetimelike values…
Can only use .str accessor with string values…
Could not convert … to numeric
Error tokenizing data. …
No columns to parse from file
Usecols do not match columns, columns expected but not found: ['…']
Index contains duplicate entries, cannot reshape
cannot reindex on an axis with duplicate labels
Bin edges must be unique…
single positional indexer is out-of-bounds
index … is out of bounds for axis …
Length of values … does not match length of index …
Merge keys are not unique in …
You are trying to merge on … columns for key '…'. …
The truth value of a … is ambiguous. …
\"None of [Index(['…'], dtype=…)] are in the [columns]\"
\"['…'] not in index\"
'Column not found: …'
zero-size array to reduction operation …
operands could not be broadcast together with shapes …
Singular matrix
exog contains inf or nans
Input … contains NaN…
Input contains NaN…
Found array with 0 sample(s) …
This solver needs samples of at least 2 classes …
The least populated class…
Convergence halted due to …
Binder Error: Referenced column \"…\" not found …
Conversion Error: Could not convert string …
object '…' not found
undefined columns selected
subscript out of bounds
cannot open the connection
cannot open file '…': No such file or directory
'…' does not exist…
cannot allocate vector of size …
non-numeric argument to binary operator
non-numeric argument to mathematical function
missing value where TRUE/FALSE needed
argument is of length zero
the condition has length > 1
replacement has … rows, data has …
arguments imply differing number of rows: …
contrasts can be applied only to factors with 2 or more levels
grouping factor must have exactly 2 levels
not enough '…' observations
0 (non-NA) cases
NA/NaN/Inf in …
y values must be 0 <= y <= 1
variable lengths differ (found for '…')
factor … has new level…
character string is not in a standard unambiguous format
duplicate 'row.names' are not allowed
more columns than column names
line … did not have … elements
'breaks' are not unique
'by' must specify a uniquely valid column
system is computationally singular: …
No (non-missing) observations
Time variable is not numeric
Column `…` doesn't exist.
Column `…` not found in `.data`.
… is not TRUE
'…'";

/// The template that the message fits, with a slot filled only by a name that the model knows already.
/// `is_name` says that of a column or a file, and `is_in_code` of a package or a command.
pub(super) fn told(
    message: &str,
    is_name: &dyn Fn(&str) -> bool,
    is_in_code: &dyn Fn(&str) -> bool,
) -> Option<String> {
    let message = message[..message.floor_char_boundary(TRIED_BYTES)].trim();
    let absences = ABSENCES.into_iter().map(|template| (template, is_in_code));
    absences.chain(TEMPLATES.lines().map(|template| (template, is_name))).find_map(
        |(template, is_known)| {
            let (mut pieces, slots) = (template.split(SLOT), slots(template, message)?);
            let shown = slots.into_iter().map(|slot| {
                let name = slot.rsplit('/').next().unwrap_or(slot);
                if is_known(name) { name } else { SLOT }
            });
            let first = pieces.next()?;
            Some([first].into_iter().chain(shown.zip(pieces).flat_map(<[_; 2]>::from)).collect())
        },
    )
}

/// What stands in the template's slots, if the message fits it.
fn slots<'a>(template: &str, message: &'a str) -> Option<Vec<&'a str>> {
    let mut pieces = template.split(SLOT).peekable();
    let (mut rest, mut slots) = (message.strip_prefix(pieces.next()?)?, Vec::new());
    while let Some(piece) = pieces.next() {
        let (slot, after) = match pieces.peek() {
            None => (rest.strip_suffix(piece)?, ""),
            Some(_) => rest.split_once(piece)?,
        };
        slots.push(slot);
        rest = after;
    }
    rest.is_empty().then_some(slots)
}
