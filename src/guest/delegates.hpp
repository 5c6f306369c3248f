#pragma once

#include <list>

#include "base/poller.hpp"
#include "guest/child.hpp"
#include "guest/delegation.hpp"

namespace ironctl::guest {

// The init's side of a Delegation. Any process may ask, so nothing that it says is trusted.
//
// The guest's root lives in a user namespace of its own, in which the init's uid does not exist. Its
// capabilities therefore count for nothing against the init, its private directory, the mounts or the
// network.
class Delegates {
 public:
  // Call it as uid 0. Empty if this sandbox has nothing to delegate.
  static Fd listen(const wire::Setup& setup);

  // `approved` is what a command is. It and `setup` outlive this.
  Delegates(Fd listener, const wire::Setup& setup, const wire::Credentials& approved)
      : listener_(std::move(listener)), setup_(setup), approved_(approved) {}

  void watch(Poller& poller);
  // For any child that has been reaped.
  void on_exit(pid_t pid, int wait_status);
  // All of them have been reaped.
  void forget_all();

 private:
  struct Client {
    Fd socket;
    std::string unread;
    std::vector<Fd> streams;
    std::unique_ptr<Child> child;
    std::vector<std::string> mounted;
  };

  void receive(Client& client);
  void start(Client& client, Delegation request);
  void map_ids(pid_t process) const;
  static void finish(Client& client, int wait_status);

  Fd listener_;
  const wire::Setup& setup_;
  const wire::Credentials& approved_;
  std::list<Client> clients_;
};

}  // namespace ironctl::guest
