// Puts the folder of verbs devices in order. libibverbs lists devices as readdir() gives them, and
// a file system may choose any order.
#pragma once

#include <dirent.h>

namespace uroce::shim {

// The program has opened `path`, which is the name after any redirection. If it is that folder,
// it will read the daemon's devices by their numbers, and then the rest.
void note_open_folder(DIR* folder, const char* path);

}  // namespace uroce::shim
