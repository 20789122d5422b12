/* The words that the terminal and the HTML page have in common.
 *
 * This folder shows a diagnosis, and decides nothing. What the job has named stays text in every format. */
#ifndef STANCH_REPORT_PHRASES_H
#define STANCH_REPORT_PHRASES_H

#include "diagnose/explain/forecast.h"
#include "diagnose/peak.h"
#include "report/styled_text.h"

#define WHY_NO_LINE "its thread runs no Python, no hook saw it, or the job has too many different stacks"
#define BASELINE "is what Python, PyTorch and other libraries keep for themselves"
#define OUTSIDE_ALLOCATOR "more on its devices, outside the allocator: the context, NCCL, cuBLAS and the like"

/* "train.py:12". */
void phrases_place(const struct diagnosis *diagnosis, struct source_line line, enum style style, struct page *page);
/* "30 optimizer steps". */
void phrases_steps(const struct diagnosis *diagnosis, struct step step, struct page *page);
/* "1.0 MiB per step", or "2 descriptors per step". */
void phrases_rate(const struct finding *finding, struct page *page);
/* "1.0 MiB per step on cpu, 29 MiB over 30 optimizer steps". */
void phrases_amount(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page);
/* ", 2 findings in 30 optimizer steps". */
void phrases_after_verdict(const struct diagnosis *diagnosis, struct page *page);
/* "its pool (0, 1) on cuda:0 was left open". */
void phrases_open_part(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page);
/* "cuda:1, rank 1". */
void phrases_chart_title(const struct diagnosis *diagnosis, const struct chart *chart, struct page *page);
/* "at this rate, the 20 GiB left of host memory is gone in about 4,100 more steps (12 minutes)". */
void phrases_forecast(const struct diagnosis *diagnosis, struct forecast forecast, struct page *page);
/* "761 MiB on cuda:1, rank 1, in step 2, with 3.2 GiB to spare". */
void phrases_peak(const struct diagnosis *diagnosis, const struct peak *peak, struct page *page);
/* ", when 700 MiB was live", or whatever else sets its breakdown apart from it. */
void phrases_peak_snapshot(const struct peak *peak, struct page *page);
/* "train.py:12  logits = model(tokens)", or what stands for a line. */
void phrases_peak_line(const struct diagnosis *diagnosis, const struct peak_line *line, struct page *page);
/* "1,200,000". */
struct size_text phrases_count(double count);

/* What comes before the path: "held by", say. */
void phrases_holding(const struct finding *finding, bool is_first, struct page *page);
/* Whether the line that stored the memory in one of a finding's holders is known, and is not the one that made it. */
bool phrases_stores_elsewhere(const struct finding *finding, const struct finding *holder);
/* What comes before the name of the way to the next hop. */
const char *phrases_via_lead(const struct hop *hop);
/* For a hop that grows. */
const char *phrases_growth(const struct hop *hop);

/* Calls `add` for each note and piece of advice, in order. */
void phrases_remarks(const struct diagnosis *diagnosis, const struct finding *finding,
                     void (*add)(void *context, enum style style, const char *label, const char *words), void *context);

#endif
