version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  except:
    # A unary RPC and its streaming variant use the same messages.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
  ignore_only:
    # The Open Inference Protocol specifies this package name.
    PACKAGE_VERSION_SUFFIX:
      - proto/inference
