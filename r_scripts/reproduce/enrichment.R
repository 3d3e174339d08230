## Each set's score: its largest lead over the other compounds, in standard deviations of chance ----
# `z` is each compound's score. `mean` and `sd` are sets x leads: one lead if z has no sign, and otherwise three.

given <- saved$enrichment

# Each lead leaves out the member that adds most to it.
leads <- function(inside, outside, is_signed) {
  usual_size <- sqrt(max(mean(outside^2), 1))
  if (!is_signed) return(sqrt(mean(inside[-which.max(inside)]^2)) - usual_size)
  c(spread = if (length(inside) > 2) sd(inside[-which.max(abs(inside - mean(inside)))]) - usual_size else 0,
    up = mean(inside[-which.max(inside)]) - max(mean(outside), 0),
    down = min(mean(outside), 0) - mean(inside[-which.min(inside)]))
}

sets <- members <- NULL
for (term in given$terms) {
  places <- split(term$member_compound, term$member_set)
  counted <- with(term, split(member_compound[member_is_counted], member_set[member_is_counted]))
  score <- vapply(seq_along(places), function(k) {
    lead <- leads(term$z[counted[[k]]], term$z[-counted[[k]]], is_signed = ncol(term$mean) > 1)
    max((lead - term$mean[k, ]) / term$sd[k, ])
  }, 0)
  sets <- rbind(sets, data.frame(term = term$name, set = term$sets, n_compounds = lengths(places), score, p = term$p,
                                 hypothesis = paste(term$name, sapply(places, function(own) toString(sort(own))))))
  members <- rbind(members, with(term, data.frame(
    term = name, set = sets[member_set], feature = features[member_compound],
    score = ifelse(member_is_negative, -1, 1) * abs(z[member_compound])
  )))
}
keys <- c(if (given$has_terms) "term", "set")
compare("the members' scores", members, "members")
compare("the sets' scores", sets[c(keys, "n_compounds", "score")], "sets", tolerance = 1e-4) # Python's are in single precision

## The false discovery rate, over all terms. Sets with the same compounds are one hypothesis ----

distinct <- sets[!duplicated(sets$hypothesis), ]
sets$q <- p.adjust(distinct$p, "BH")[match(sets$hypothesis, distinct$hypothesis)]
compare("the FDR", sets[c(keys, "p", "q")], "sets")
