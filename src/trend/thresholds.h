/* The thresholds that decide a verdict. Rates are in bytes a step. A `SHARE` of 8 is an eighth. */
#ifndef STANCH_TREND_THRESHOLDS_H
#define STANCH_TREND_THRESHOLDS_H

/* ---- Which loop's turns are the steps ---- */

/* Fewer steps give `inconclusive`. A snapshot comes a little earlier, so that a job of just so many has one. */
enum { STEPS_TO_JUDGE = 10, STEPS_TO_SNAPSHOT = 8 };
/* A loop is the job's main one only if it does this share of the work from its start on. What does less is set-up, or
 * an inner loop of a job that is too short. A library's loop must do more than the user's own. */
enum { USER_SHARE = 8, LIBRARY_SHARE = 2 };
/* A loop that runs in more than one of so many steps, such as an unrolled RNN, is a part of the step. A rarer one is
 * judged by itself if it leaves so many bytes behind. */
enum { STEPS_PER_INTERLUDE = 4, SMALLEST_KEPT = 8 << 20 };

/* ---- What rises ---- */

/* A trend needs so many samples, and one that begins late a few more. */
enum { RISE_FEWEST_POINTS = 5, FEWEST_POINTS_IN_A_TAIL = 8 };
/* A floor that gains less than this share of what it did a quarter before is filling up. */
enum { SLOWING_SHARE = 8 };
/* A series has levelled off once it is flat for this share of its length, and so many times its longest pause. */
enum { LEVEL_SHARE = 12, LEVEL_PAUSES = 2 };
/* Below this rate nothing is looked into. A list of floats for a loss curve stays below it. */
enum { SMALLEST_RATE = 256 };
/* Python's free lists fill by a few small objects a step, which is less than this. */
enum { FREE_LIST_RATE = 1024 };
/* Where bytes are too noisy, a site must gain so many blocks. Sites of one line that each jump once must be as many. */
enum { FEWEST_NEW_BLOCKS = 4, FEWEST_IN_A_FAMILY = 4 };
/* Frees of older blocks at so many times a gain are something else being emptied, and not a buffer that turns. */
enum { DRAIN_FACTOR = 3 };

/* ---- Who holds it ---- */

/* What has instances from fewer steps is the work in hand. */
enum { STEPS_TO_RECUR = 3 };
/* Below this rate, small objects that nothing points to, or that seem a history, may be resting on free lists. */
enum { LARGEST_FREE_LIST_ILLUSION = 32 * 1024 };
/* A cycle whose site keeps less than this share of what it gains was freed by collections after all. */
enum { KEPT_SHARE_OF_UNBREAKABLE = 4 };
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
/* Fewer child processes than this are no pile. */
enum { FEWEST_PILED_PROCESSES = 3 };

#endif
