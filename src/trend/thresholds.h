/* The thresholds that decide a verdict. Rates are in bytes a step. A `SHARE` of 8 is an eighth. */
#ifndef STANCH_TREND_THRESHOLDS_H
#define STANCH_TREND_THRESHOLDS_H

/* ---- Loops ---- */

/* Fewer steps give `inconclusive`. A snapshot comes a little earlier, so that a job of just so many has one. */
enum { STEPS_TO_JUDGE = 10, STEPS_TO_SNAPSHOT = 8 };
/* A loop that does less than this share of the work beside it is an aside. A library's must do more than the user's. */
enum { USER_SHARE = 8, LIBRARY_SHARE = 2 };
/* An inner loop whose turns do less work, about that of a few operations on tensors, is a part of the outer turn. */
enum { WORK_OF_A_STEP = 8 << 10 };
/* A long loop with no more optimizer steps than this in a turn is counted in those, unless that makes its gain small.
 */
enum { FEW_STEPS = 128 };
/* An aside, a loop of a few turns, or one run of an inner loop is judged only if it leaves so many bytes behind. */
enum { SMALLEST_KEPT = 8 << 20 };
/* A job has gone on once its own code has allocated this much more, which is more than to print a result. */
enum { WORK_OF_GOING_ON = 4 << 10 };

/* ---- What rises ---- */

/* A trend needs so many samples, and one that begins late a few more. */
enum { RISE_FEWEST_POINTS = 5, FEWEST_POINTS_IN_A_TAIL = 8 };
/* A block that outlasts so many turns after its own is aged. */
enum { TURNS_TO_AGE = 2 };
/* One of the two largest gains of a series is a one-off if it is so many times the third. */
enum { ONE_OFF_FACTOR = 5 };
/* A floor that gains less than this share of what it did a quarter before is filling up. */
enum { SLOWING_SHARE = 8 };
/* A series has levelled off once it is flat for this share of its length, and so many times its longest pause. */
enum { LEVEL_SHARE = 12, LEVEL_PAUSES = 2 };
/* Below this rate nothing is looked into. A list of floats for a loss curve stays below it. */
enum { SMALLEST_RATE = 256 };

/* ---- Who holds it ---- */

/* What has instances from fewer steps is the work in hand. */
enum { STEPS_TO_RECUR = 3 };
/* Below this rate, small objects that nothing points to, or that seem a history, may be resting on free lists. */
enum { LARGEST_FREE_LIST_ILLUSION = 32 * 1024 };
/* A cycle whose site keeps less than this share of what it gains was freed by collections after all. */
enum { KEPT_SHARE_OF_UNBREAKABLE = 4 };
/* A holder that has gained less than this share of its new items is only replacing its old ones. */
enum { REAL_SHARE = 4 };
/* Holders are listed until no more than this share of the memory would stay without them. */
enum { UNFREED_SHARE = 10 };
/* A holder of less than this share of SMALLEST_RATE is dropped. */
enum { SMALLEST_HOLDER_SHARE = 8 };

/* ---- What is a finding, and what a note ---- */

/* Growth and collectable cycles may be meant. They are findings from this rate, or once they hold this many bytes. */
enum { DEFAULT_MIN_RATE = 32 * 1024, LARGE_TOTAL = 64 << 20 };
/* Slower growth than this is not even worth a note. */
enum { NOTEWORTHY_RATE = 1024 };
/* Growth with no holder is passed over beside findings, if it is less than this share of theirs. */
enum { UNEXPLAINED_SHARE = 4 };
/* Arenas that grow by so many times what their tracked objects do are not explained by those. */
enum { UNTRACKED_FACTOR = 4 };
/* Less resident or reserved memory than this is a few freed blocks, a segment or two, or a child's warm-up. */
enum { NOTEWORTHY_GAIN = 8 << 20 };
/* By the weights of resources, SMALLEST_KEPT is 16 descriptors or threads, or 256 mappings. A pile of this share of
 * that gets a snapshot. */
enum { EARLY_PILE_SHARE = 4 };
/* A model that is gone gets a note if so many bytes of it are still held. */
enum { SMALLEST_MODEL = 1 << 20 };
/* Fewer child processes than this are no pile. */
enum { FEWEST_PILED_PROCESSES = 3 };

#endif
