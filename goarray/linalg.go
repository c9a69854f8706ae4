package goarray

// Programs get the targets of JAX's linear algebra on demand.
import _ "goarray/goarray/internal/lapack"
