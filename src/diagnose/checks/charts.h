/* Turns a stretch of a timeline into what the reports draw: memory per step on each device, and the part that leaks. */
#ifndef STANCH_DIAGNOSE_CHECKS_CHARTS_H
#define STANCH_DIAGNOSE_CHECKS_CHARTS_H

#include "diagnose/checks/snapshot_reading.h"

/* Adds a chart for each device. `reported` is the share of the reading's explained rate that became findings. */
void charts_add(struct diagnosis *diagnosis, const struct histories *histories, const struct suspects *all_samples,
                const struct reading *reading, double reported);
/* Gives a process's charts the rates of its findings. Those from these indices on are the process's. */
void charts_set_rates(struct diagnosis *diagnosis, size_t first_chart, size_t first_finding);
/* Once the job is merged: unmarks the charts whose findings were all suppressed, and puts the fastest leak first. */
void charts_rank(struct diagnosis *diagnosis);

#endif
