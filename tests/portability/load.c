#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    void *library = count == 2 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    int (*check)(void) = library ? dlsym(library, "check") : NULL;
    if (!check) puts(count == 2 ? dlerror() : "usage: load LIBRARY");
    return check ? check() : 1;
}
