# From the value of an R method to the JSON object of the external contract. driver.R loads this.

unit_fields <- c("effect", "score", "lower", "upper", "loo_log_density", "selected")
label_fields <- c("partition", "classes")
table_fields <- c("parameters", "group_effects", "importance")
record_fields <- c("average_effect", "convergence")

# Return the result as a list of plain values with unique names.
convert_result <- function(result, unit_count) {
  if (is.null(result)) stop("fit must return a data frame, a list or a vector; got NULL.")
  if (is.matrix(result) && ncol(result) > 1 && !is.null(colnames(result))) {
    result <- as.data.frame(result)
  }
  if (!is.list(result)) result <- list(effect = result)
  item_names <- complete_names(result)
  # The driver adds to these two, so their names must match exactly.
  is_shared <- tolower(item_names) %in% c("seconds", "warnings")
  item_names[is_shared] <- tolower(item_names[is_shared])
  items <- Map(convert_item, as.list(result), item_names, unit_count)
  structure(items, names = item_names)
}

convert_item <- function(value, name, unit_count) {
  field <- tolower(trimws(name))
  if (field %in% label_fields && is.factor(value)) return(as.integer(value) - 1L)
  if (field %in% c(unit_fields, label_fields)) return(as.vector(unlist(value, use.names = FALSE)))
  if (field == "effect_draws") return(unname(as.matrix(value)))
  if (length(dim(value)) == 2 && field %in% c(table_fields, record_fields)) {
    rows <- split_rows(value)
    return(if (field %in% record_fields && length(rows) == 1) rows[[1]] else rows)
  }
  # Such names are row numbers, as residuals() gives them.
  if (identical(names(value), as.character(seq_len(unit_count)))) value <- unname(value)
  convert_value(value, name)
}

# Return a table's rows, named by its first text column or else by its row names.
split_rows <- function(table) {
  table <- as.data.frame(if (is.matrix(table)) unclass(table) else table)
  row_names <- if (.row_names_info(table) > 0) rownames(table)
  index <- Position(function(column) is.character(column) || is.factor(column), table)
  if (!is.na(index)) {
    row_names <- as.character(table[[index]])
    table <- table[-index]
  }
  get_row <- function(row) if (ncol(table) == 1) table[[1]][[row]] else lapply(table, `[[`, row)
  structure(lapply(seq_len(nrow(table)), get_row), names = row_names)
}

# Return `value` as nested lists and vectors. A data frame becomes a list of its columns.
convert_value <- function(value, name) {
  if (is.null(value)) return(NULL)
  if (is.language(value)) return(paste(deparse(value), collapse = " "))
  if (is.data.frame(value) && is.character(attr(value, "row.names"))) {
    value <- c(list(row_names = rownames(value)), value)
  }
  if (is.list(value)) return(lapply(unclass(value), convert_value, name))
  if (is.numeric(value) || is.logical(value) || is.character(value)) return(unclass(value))
  if (is.atomic(value)) return(structure(as.character(value), names = names(value)))
  warning("The result's ", name, " holds a ", class(value)[1], ", which cannot leave R.")
  NULL
}

complete_names <- function(value) {
  item_names <- if (is.null(names(value))) character(length(value)) else names(value)
  is_blank <- is.na(item_names) | item_names == ""
  item_names[is_blank] <- paste0("item", which(is_blank))
  make.unique(item_names)
}

# Values with names become objects, matrices arrays of rows, and vectors of length 1 scalars.
encode_json <- function(value) {
  if (is.null(value)) return("null")
  if (length(dim(value)) > 1) {
    rows <- asplit(value, 1)
    return(encode_json(structure(lapply(seq_along(rows), function(i) rows[[i]]), names = names(rows))))
  }
  items <- if (is.list(value)) vapply(value, encode_json, "") else encode_scalars(value)
  if (length(names(value))) {
    pairs <- paste0(encode_scalars(complete_names(value)), ":", items, collapse = ",")
    return(paste0("{", pairs, "}"))
  }
  if (length(value) == 1 && !is.list(value) && is.null(dim(value))) return(items)
  paste0("[", paste(items, collapse = ","), "]")
}

# NaN and Infinity are extensions of JSON that Python reads.
encode_scalars <- function(values) {
  if (is.numeric(values)) {
    texts <- sub("Inf", "Infinity", sprintf("%.17g", as.double(values)), fixed = TRUE)
    return(replace(texts, is.na(values), "NaN"))
  }
  if (is.logical(values)) return(replace(tolower(values), is.na(values), "NaN"))
  texts <- iconv(enc2utf8(as.character(values)), "UTF-8", "UTF-8", sub = "byte")
  texts <- gsub("([\"\\\\])", "\\\\\\1", texts)
  for (code in 1:31) texts <- gsub(intToUtf8(code), sprintf("\\u%04x", code), texts, fixed = TRUE)
  replace(sprintf("\"%s\"", texts), is.na(values), "null")
}
