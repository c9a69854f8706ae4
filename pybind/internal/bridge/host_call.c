#include "host_call.h"

ga_python_functions ga_python;
