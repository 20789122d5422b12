// Each session owns its connection, and the connection owns its session, so neither is ever destroyed. The program
// knows nothing of Stanch. With --fixed, the link back is reset.
//
//   c++ -g shared_cycle.cpp -o shared_cycle
//   stanch run -- ./shared_cycle
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

struct Session;

struct Connection {
    std::shared_ptr<Session> session;
    std::vector<char> buffer = std::vector<char>(256 * 1024);
};

struct Session {
    std::shared_ptr<Connection> connection;
};

static std::size_t handle(bool fixed) {
    auto session = std::make_shared<Session>();
    session->connection = std::make_shared<Connection>();
    session->connection->session = session;
    if (fixed) session->connection->session.reset();
    return session->connection->buffer.size();
}

int main(int argc, char **argv) {
    bool fixed = argc > 1 && std::strcmp(argv[1], "--fixed") == 0;
    std::size_t bytes = 0;
    for (int client = 0; client < 40; client++) bytes += handle(fixed);
    std::printf("handled %zu bytes\n", bytes);
    return 0;
}
