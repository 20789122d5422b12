#include "diagnose/peaks/savings.h"

#include <string.h>

#include "diagnose/queries/breakdown.h"

/* A line in the file that has just been named goes by its number. */
static void spell_line(const struct diagnosis *diagnosis, struct source_line line, name_id *named, text *out) {
    if (line.file == *named) {
        text_add(out, "line %u", line.line);
    } else {
        text_add(out, "%s%s%u", source_brief_path(diagnosis, line), source_before_number(diagnosis, line), line.line);
    }
    *named = line.file;
}

/* A line of the function that is to be edited says more than one of a function that it calls. */
static struct source_line line_beside_edit(const struct saving *saving, const struct source_line *lines, size_t count) {
    for (const struct source_line *line = lines; line < lines + count; line++) {
        if (line->file == saving->edit_at.file && line->function == saving->edit_at.function) return *line;
    }
    return stack_user_line(lines, count);
}

static void spell_subject(const struct diagnosis *diagnosis, const struct saving *saving, name_id *named, text *out) {
    const struct finding *held = &saving->held;
    struct source_line made_at = line_beside_edit(saving, held->allocated_at, held->line_count);
    if (saving->kind == SAVING_GRADIENTS) {
        text_add(out, "The last step's gradients keep %s after their last use at ", text_size(held->bytes).text);
        return;
    }
    finding_spell_holders(diagnosis, held, out);
    if (made_at.file) {
        text_add(out, " (");
        spell_line(diagnosis, made_at, named, out);
        text_add(out, ")");
    }
    text_add(out, " keep%s %s after %s last use at ", held->next_holder ? "" : "s", text_size(held->bytes).text,
             held->next_holder ? "their" : "its");
}

static void spell_action(const struct diagnosis *diagnosis, const struct saving *saving, text *out) {
    if (saving->kind == SAVING_GRADIENTS) {
        text_add(out, "Calling `zero_grad()`");
    } else if (saving->kind == SAVING_ATTRIBUTE) {
        text_add(out, "Setting %s to None", saving->held.next_holder ? "them" : "it");
    } else {
        for (const struct finding *holder = &saving->held; holder; holder = finding_next_holder(diagnosis, holder))
            text_add(out, "%s%s", holder == &saving->held ? "`del " : ", ",
                     diagnosis_text(diagnosis, finding_holder_name(holder)));
        text_add(out, "`");
    }
}

static void spell_release(const struct diagnosis *diagnosis, const struct saving *saving, text *out) {
    name_id named = 0;
    struct source_line use = line_beside_edit(saving, saving->last_used_at.lines, saving->last_used_at.count);
    spell_subject(diagnosis, saving, &named, out);
    spell_line(diagnosis, use, &named, out);
    text_add(out, ". ");
    if (saving->read_again_line)
        text_add(out, "From line %u on, the code reads other parts of it, so first give those names of their own. ",
                 saving->read_again_line);
    spell_action(diagnosis, saving, out);
    if (saving->is_after_loop || saving->statement_line != saving->edit_at.line) {
        text_add(out, " after the %s at lines %u to %u", saving->is_after_loop ? "loop" : "statement",
                 saving->statement_line, saving->edit_at.line);
    } else if (saving->edit_at.line == use.line && saving->edit_at.file == use.file && !saving->read_again_line) {
        text_add(out, " right after that line");
    } else {
        text_add(out, " after ");
        spell_line(diagnosis, saving->edit_at, &named, out);
    }
}

static bool may_take_fast_path(const struct diagnosis *diagnosis, const struct finding *held) {
    for (const struct source_line *line = held->allocated_at; line < held->allocated_at + held->line_count; line++) {
        if (strstr(diagnosis_text(diagnosis, line->file), "/torch/nn/modules/transformer.py")) return true;
    }
    return false;
}

static void spell_graph(const struct diagnosis *diagnosis, const struct saving *saving, text *out) {
    text_add(out, "%s is saved for a backward that never came", text_size(saving->held.bytes).text);
    if (saving->held.path[0].traits & IS_USERS) {
        text_add(out, ", most of it under ");
        finding_spell_holders(diagnosis, &saving->held, out);
    }
    text_add(out, ". Unless a longer run would train through it, running ");
    spell_line(diagnosis, saving->edit_at, &(name_id){0}, out);
    text_add(out, " under `torch.no_grad()`");
}

void saving_advice_give(struct diagnosis *diagnosis, const struct peak *peak, struct saving *saving) {
    text words = {0};
    (saving->kind == SAVING_GRAPH ? spell_graph : spell_release)(diagnosis, saving, &words);
    text_add(&words, " takes %.0f%% off the peak.", 100 * saving->peak_bytes / peak->bytes);
    if (saving->deleted_again_line)
        text_add(&words, " That replaces the `del` at line %u.", saving->deleted_again_line);
    if (saving->kind == SAVING_GRAPH && may_take_fast_path(diagnosis, &saving->held))
        text_add(&words,
                 " In eval mode, nn.TransformerEncoder then takes its fast path, whose results differ at padded "
                 "positions, unless torch.backends.mha.set_fastpath_enabled(False) is called.");
    saving->held.advice = names_add(&diagnosis->names, text_get(&words));
    vec_free(&words);
}

name_id saving_advice_for_none(struct diagnosis *diagnosis, const struct peak *peak) {
    static const char *const remedies[SHARE_COUNT] = {
        [SHARE_PARAMETERS] = "which a narrower dtype or sharding makes smaller",
        [SHARE_GRADIENTS] = "which fewer trained layers or sharding make smaller",
        [SHARE_OPTIMIZER] = "which an optimizer with less state or sharding makes smaller",
        [SHARE_ACTIVATIONS] = "which a smaller batch or activation checkpointing makes smaller",
    };
    const struct breakdown *breakdown = &peak->breakdown;
    enum share largest = SHARE_PARAMETERS;
    for (enum share share = largest; share < SHARE_OTHER; share++) {
        if (breakdown->shares[share] > breakdown->shares[largest]) largest = share;
    }
    const char *part = share_name(largest);
    const char *remedy = remedies[largest];
    double bytes = breakdown->shares[largest];
    if (breakdown->holder_count && breakdown->holders[0].bytes > bytes) {
        part = diagnosis_text(diagnosis, breakdown->holders[0].path);
        remedy = text_equal(part, BREAKDOWN_IN_HAND) ? "which a smaller batch, or working in chunks, makes smaller"
                                                     : "which is not known to be idle";
        bytes = breakdown->holders[0].bytes;
    }
    const char *lead = "Nothing was found at the peak that could be let go of earlier.";
    if (bytes < MIB) return names_add(&diagnosis->names, lead);
    return diagnosis_format(diagnosis, "%s Its largest part, libraries aside, is %s: %s, %s.", lead,
                            text_size(bytes).text, part, remedy);
}
