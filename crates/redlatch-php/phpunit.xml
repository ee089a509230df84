<?xml version="1.0"?>
<!-- `scripts/test` starts the servers, and runs each directory under tests/ with REDLATCH_URL set. -->
<phpunit
    bootstrap="tests/Support/autoload.php"
    cacheResult="false"
    failOnIncomplete="true"
    failOnRisky="true"
    failOnSkipped="true"
    failOnWarning="true"
/>
