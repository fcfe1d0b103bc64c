//! The functions and types that a statement may use. Each only computes on its arguments.
//!
//! One list serves both dialects: a name that an engine lacks is that engine's error.

use heartwood_protocol::is_in;

pub(super) const COUNTS: &str = "count countif approx_count_distinct";

/// Each blends its rows' values.
pub(super) const BLENDS: &str = "sum avg stddev stddev_pop stddev_samp variance var_pop var_samp corr \
    covar_pop covar_samp regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope";

/// Each may give one row's value.
pub(super) const PICKS: &str = "min max min_by max_by any_value mode percentile_cont percentile_disc \
    approx_quantiles array_agg array_concat_agg string_agg bool_and bool_or every logical_and \
    logical_or bit_and bit_or";

/// Each gives one of the values of its first argument.
pub(super) const KEEPS: &str = "min max min_by max_by any_value coalesce ifnull nullif greatest least \
    first_value last_value nth_value lag lead date datetime timestamp";

pub(super) const RANKS: &str = "row_number rank dense_rank";

/// Each makes rows, and may stand after `FROM`.
pub(super) const TABLES: &str = "unnest generate_series";

const OTHERS: &str = "percent_rank cume_dist ntile grouping if row struct array \
    abs sign ceil ceiling floor round trunc mod div pow power sqrt cbrt exp ln log log10 pi sin cos tan \
    asin acos atan atan2 degrees radians width_bucket range_bucket safe_divide safe_add safe_subtract \
    safe_multiply safe_negate ieee_divide is_nan is_inf isfinite num_nulls num_nonnulls random rand \
    length char_length character_length octet_length byte_length lower upper initcap trim btrim ltrim \
    rtrim lpad rpad left right substr substring overlay position strpos instr replace translate reverse \
    concat concat_ws split split_part starts_with ends_with contains_substr ascii chr normalize \
    like_escape similar_to_escape regexp_contains regexp_extract regexp_extract_all regexp_like \
    regexp_match regexp_replace regexp_substr regexp_count regexp_instr regexp_split_to_array \
    string_to_array md5 sha256 farm_fingerprint to_hex to_char to_number string \
    array_length cardinality array_to_string array_position array_concat array_cat array_append \
    array_remove array_reverse generate_array generate_date_array offset safe_offset ordinal safe_ordinal \
    json_value json_extract_scalar json_extract_path_text jsonb_extract_path_text \
    current_date current_datetime current_time current_timestamp localtimestamp now time age extract \
    date_part date_trunc date_bin datetime_trunc timestamp_trunc date_add date_sub date_diff datetime_add \
    datetime_sub datetime_diff timestamp_add timestamp_sub timestamp_diff time_diff last_day week \
    make_date make_time make_timestamp make_interval justify_days justify_hours justify_interval \
    to_date to_timestamp timezone overlaps format_date format_datetime format_timestamp parse_date \
    parse_datetime parse_timestamp unix_date unix_seconds date_from_unix_date timestamp_seconds timestamp_millis \
    timestamp_micros";

/// The words of which their names are made.
const TYPES: &str = "bool boolean smallint int integer bigint int2 int4 int8 int64 real float float4 float8 \
    float64 double precision numeric decimal dec bignumeric bigdecimal text string char character varchar \
    varying bpchar bytes bytea date datetime time timestamp timestamptz with without zone interval year \
    month day hour minute second to uuid json jsonb array";

/// `name` is in lower case.
pub(crate) fn is_function(name: &str) -> bool {
    is_aggregate(name) || [KEEPS, RANKS, TABLES, OTHERS].iter().any(|list| is_in(list, name))
}

pub(super) fn is_aggregate(name: &str) -> bool {
    [COUNTS, BLENDS, PICKS].iter().any(|list| is_in(list, name))
}

pub(super) fn is_type(spelled: &str) -> bool {
    let lower = spelled.to_lowercase();
    let mut words = lower.split([' ', '(', ')', '[', ']', '<', '>', ',']);
    words.all(|word| is_in(TYPES, word) || word.bytes().all(|it| it.is_ascii_digit()))
}
