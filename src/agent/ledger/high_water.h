/* The most that has been live on each device, and what each site had of it, at a constant cost for each block.
 *
 * A block on a device, or of a page or more, counts at once. The host's smaller ones are caught up with at each sample.
 */
#ifndef STANCH_AGENT_LEDGER_HIGH_WATER_H
#define STANCH_AGENT_LEDGER_HIGH_WATER_H

#include "agent/core/recording.h"

/* Whether any site is on a device. Until then a small block needs no call. */
extern bool high_water_has_devices;

/* These need the lock. */
void high_water_start(void);
void high_water_make_room(size_t sites);
void high_water_add_site(uint32_t id, struct site site);
void high_water_clear(void);
/* After a child's record has begun. One that allocates nothing of its own, as before an exec, leaves no file. */
void high_water_see_fork(void);
/* Takes the site's bytes from its tally. */
void high_water_catch_up(uint32_t site);
/* For the sample that has just been added. */
void high_water_add_rows(void);

/* For a change that is in the site's tally too. So that a race can only count too little, a rise comes here first. */
void high_water_adjust(uint32_t site, int64_t bytes, bool is_large);
/* Takes what is live now for a peak, if it is one. */
void high_water_consider(uint32_t site);
/* Writes a high water that has risen far, before a kill can come. It may take the lock. */
void high_water_write_if_due(uint32_t site);
/* The site's device, or SPACE_COUNT if its blocks are no memory. */
uint8_t high_water_device(uint32_t site);
int64_t high_water_level(uint8_t device);

#endif
