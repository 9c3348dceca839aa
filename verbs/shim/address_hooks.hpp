// How libfabric comes to find every device by the host's addresses.
#pragma once

#include <netinet/in.h>

namespace uroce::shim {

// Whether this thread's rdma_bind_addr() is to the name "localhost" with no port, and so means the
// host and none of its devices. libfabric starts its search with such a bind, and keeps only the
// device that it gives. On Linux it gives none, but here 127.0.0.1 is also a device's address.
// Ask once for each bind.
bool binds_to_whole_host(const sockaddr_in6& address);

}  // namespace uroce::shim
