#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/snapshot/headroom.h"
#include "base/file.h"
#include "base/text.h"
#include "check.h"

static char root[32];

static void put(const char *name, const char *content) {
    char path[256];
    TEXT_SET(path, "%s/%s", root, name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    assert_true(file_append(path, content, strlen(content)));
}

static int set_up(void **state) {
    (void)state;
    TEXT_SET(root, "/tmp/stanch-test-XXXXXX");
    if (!mkdtemp(root)) return 1;
    put("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:    100 kB\n");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int tear_down(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TEST(tasks_end_at_the_kernels_lower_limit) {
    put("proc/loadavg", "0.10 0.20 0.30 2/500 12345\n");
    put("proc/sys/kernel/pid_max", "32768\n");
    put("proc/sys/kernel/threads-max", "190000\n");
    assert_int_equal(headroom_in_tasks(root), 32268);
}

TEST(with_no_limit_it_is_what_the_machine_has) {
    put("proc/self/cgroup", "0::/job\n");
    put("sys/fs/cgroup/job/memory.max", "max\n");
    assert_int_equal(headroom_measure(root), 100 * KIB);
}

TEST(the_tightest_group_on_the_way_up_counts_without_its_old_files) {
    put("proc/self/cgroup", "0::/pod/job\n");
    put("sys/fs/cgroup/pod/job/memory.max", "9000\n");
    put("sys/fs/cgroup/pod/job/memory.current", "1000\n");
    put("sys/fs/cgroup/pod/memory.max", "5000\n");
    put("sys/fs/cgroup/pod/memory.current", "4900\n");
    put("sys/fs/cgroup/pod/memory.stat", "anon 4000\ninactive_file 300\n");
    assert_int_equal(headroom_measure(root), 400);
}

TEST(a_version_1_group_may_be_mounted_at_the_top) {
    put("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "6000\n");
    assert_int_equal(headroom_measure(root), 0);
}

TEST(a_group_that_is_killed_as_one_keeps_more_in_reserve) {
    put("proc/self/cgroup", "0::/pod/job\n");
    put("sys/fs/cgroup/pod/job/memory.oom.group", "0\n");
    uint64_t usual = headroom_reserve(root);
    put("sys/fs/cgroup/pod/memory.oom.group", "1\n");
    assert_true(headroom_reserve(root) > 2 * usual);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(tasks_end_at_the_kernels_lower_limit),
        CASE(with_no_limit_it_is_what_the_machine_has),
        CASE(the_tightest_group_on_the_way_up_counts_without_its_old_files),
        CASE(a_group_that_is_killed_as_one_keeps_more_in_reserve),
        CASE(a_version_1_group_may_be_mounted_at_the_top),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
