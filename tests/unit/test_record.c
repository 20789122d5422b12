#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "builder.h"
#include "check.h"
#include "record/facts.h"
#include "record/graph_file.h"
#include "record/timeline_file.h"

enum { STEPS = 5, VERSION_AT = 8 };

static int descriptor;
static char path[64];
static struct scene scene;

static int set_up(void **state) {
    (void)state;
    descriptor = memfd_create("record", 0);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
    scene_start(&scene);
    return descriptor < 0;
}

static int tear_down(void **state) {
    (void)state;
    scene_free(&scene);
    return close(descriptor);
}

static off_t write_timeline(void) {
    struct timeline_writer writer = {0};
    for (int step = 1; step <= STEPS; step++) {
        scene_end_step(&scene, step == STEPS ? -1 : (int64_t)step << 40);
        assert_true(timeline_file_append(&writer, &scene.timeline, RECORD_TIMELINE, path));
    }
    vec_free(&writer.buffer);
    return lseek(descriptor, 0, SEEK_END);
}

static off_t write_graph(void) {
    node_id list = scene_list(&scene, 1);
    scene_refer(&scene, list, "item", scene_block(&scene, (uint64_t)1 << 35));
    assert_true(graph_file_write(&scene.graph, descriptor));
    return lseek(descriptor, 0, SEEK_END);
}

static enum record_status graph_status(void) {
    struct graph graph;
    enum record_status status = graph_file_read(path, &graph);
    graph_free(&graph);
    return status;
}

static void flip_bit(off_t at) {
    uint8_t byte = 0;
    assert_int_equal(pread(descriptor, &byte, 1, at), 1);
    byte ^= 0x10;
    assert_int_equal(pwrite(descriptor, &byte, 1, at), 1);
}

TEST(a_timeline_comes_back_whole) {
    write_timeline();
    struct timeline back;
    assert_int_equal(timeline_file_read(path, RECORD_TIMELINE, &back), RECORD_OK);
    assert_string_equal(timeline_fact(&back, FACT_PID), "7");
    assert_int_equal(back.samples.count, STEPS);
    assert_int_equal(back.changes.items[2].live, (int64_t)3 << 40);
    assert_int_equal(back.changes.items[STEPS - 1].live, -1);
    timeline_free(&back);
}

TEST(a_timeline_cut_anywhere_keeps_its_earlier_samples) {
    size_t samples = STEPS;
    for (off_t length = write_timeline() - 1; samples > 1; length--) {
        assert_int_equal(ftruncate(descriptor, length), 0);
        struct timeline back;
        assert_in_range(timeline_file_read(path, RECORD_TIMELINE, &back), RECORD_OK, RECORD_CUT_SHORT);
        assert_in_range(back.samples.count, samples - 1, samples);
        samples = back.samples.count;
        timeline_free(&back);
    }
}

TEST(a_graph_comes_back_whole) {
    write_graph();
    struct graph back;
    assert_int_equal(graph_file_read(path, &back), RECORD_OK);
    assert_int_equal(back.edges.count, 1);
    assert_string_equal(names_get(&back.names, back.edges.items[0].label), "item");
    assert_int_equal(graph_node(&back, back.edges.items[0].to)->size, (uint64_t)1 << 35);
    graph_free(&back);
}

TEST(packed_rows_may_rise_and_fall_and_span_entries) {
    enum { NODES = 70000 };
    for (uint64_t i = 0; i < NODES; i++) scene_block(&scene, i % 3 ? i / 7 : UINT64_MAX - i);
    write_graph();
    struct graph back;
    assert_int_equal(graph_file_read(path, &back), RECORD_OK);
    assert_int_equal(back.nodes.count, scene.graph.nodes.count);
    assert_memory_equal(back.nodes.items, scene.graph.nodes.items, back.nodes.count * sizeof(struct node));
    graph_free(&back);
}

TEST(part_of_a_graph_is_never_returned) {
    for (off_t length = write_graph(); length-- > 0;) {
        assert_int_equal(ftruncate(descriptor, length), 0);
        assert_int_not_equal(graph_status(), RECORD_OK);
    }
}

TEST(every_flipped_bit_is_noticed) {
    for (off_t at = write_graph(); at-- > 0;) {
        flip_bit(at);
        assert_int_not_equal(graph_status(), RECORD_OK);
        flip_bit(at);
    }
    assert_int_equal(graph_status(), RECORD_OK);
}

TEST(an_edge_to_no_node_is_damage) {
    scene_link(&scene, scene_list(&scene, 0), EDGE_OWNING, 99);
    write_graph();
    assert_int_equal(graph_status(), RECORD_DAMAGED);
}

TEST(a_newer_version_is_told_from_damage) {
    write_graph();
    flip_bit(VERSION_AT);
    assert_int_equal(graph_status(), RECORD_NEWER);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_timeline_comes_back_whole),       CASE(a_timeline_cut_anywhere_keeps_its_earlier_samples),
        CASE(a_graph_comes_back_whole),          CASE(packed_rows_may_rise_and_fall_and_span_entries),
        CASE(part_of_a_graph_is_never_returned), CASE(every_flipped_bit_is_noticed),
        CASE(an_edge_to_no_node_is_damage),      CASE(a_newer_version_is_told_from_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
