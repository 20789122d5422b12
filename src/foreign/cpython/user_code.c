#include "foreign/cpython/cpython.h"

#include "base/text.h"

bool cpython_is_users_file(PyObject *file_name) {
    static const char *const library_folders[] = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                                  "/lib64/python3"};
    char path[PATH_MAX];
    cpython_text(file_name, path, sizeof(path));
    if (path[0] == '<')
        return text_equal(path, "<string>") || text_starts_with(path, "<stdin") || text_starts_with(path, "<ipython") ||
               text_starts_with(path, "<cell");
    for (size_t i = 0; i < COUNT_OF(library_folders); i++) {
        if (strstr(path, library_folders[i])) return false;
    }
    return path[0] != '\0';
}
